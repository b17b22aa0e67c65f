description: MatMulNBits' bit widths, block sizes, zero points and bias, alone and in pairs.
model:
  fixture: llama
layers: 1
sample: pairwise
matrix:
  bits: [2, 4, 8]
  block_size: [16, 32, 64, 128, 256]
  zero_points: [none, packed, float]
  bias: [false, true]
  # Whole blocks; an odd number of blocks of 32; a last block that is not full.
  hidden_size: [256, 160, 200]
  accuracy_level: [0, 4]
  precision: [f32, f16]
# A pair that met only in a variant which the CPU refuses would never be compared.
exclude:
  - {bits: 8, zero_points: float}
include:
  - {bits: [2, 4, 8], zero_points: [none, packed, float], precision: [f32, f16]}
  - {bits: [2, 8], block_size: [16, 64, 128, 256], precision: [f32, f16]}
  - {bits: [2, 4, 8], zero_points: packed, hidden_size: [160, 200]}
  - {bits: [2, 8], zero_points: [none, packed], accuracy_level: 4}
  - {hidden_size: [160, 200], accuracy_level: [0, 4]}
  - {bias: true, accuracy_level: [0, 4], precision: [f32, f16]}
  - {block_size: 512, hidden_size: 512}
slow_on_software: true
