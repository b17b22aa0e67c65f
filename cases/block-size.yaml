description: Each block size of MatMulNBits at each accuracy level.
model:
  fixture: llama
matrix:
  block_size: [16, 32, 64, 128, 256]
  accuracy_level: [0, 1, 2, 3, 4]
  precision: [f32, f16]
