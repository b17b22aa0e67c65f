description: Lengths around the small powers of two in f16, which has kernels of its own and is all that DirectML runs.
model:
  fixture: llama
precision: f16
matrix:
  prompt_length: [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129]
slow_on_software: true
