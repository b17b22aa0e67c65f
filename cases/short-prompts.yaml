description: Lengths around the small powers of two, where kernels change their tiles or their path.
model:
  fixture: llama
matrix:
  prompt_length: [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129]
include:
  - {prompt_length: [33, 129], prefill_chunk: [1, 16]}
slow_on_software:
  - prefill_chunk: 1
  - prompt_length: [3, 7, 9, 15, 17, "> 33"]
