description: Each block size of MatMulNBits at each accuracy level.
model:
  fixture: llama
matrix:
  block_size: [16, 32, 64, 128, 256]
  accuracy_level: [0, 1, 2, 3, 4]
  precision: [f32, f16]
slow_on_software:
  - accuracy_level: [1, 2, 3]
  - {block_size: [16, 64, 256], precision: f16}
