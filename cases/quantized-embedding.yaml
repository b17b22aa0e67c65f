description: An embedding table that GatherBlockQuantized reads.
model:
  fixture: llama
layers: 1
embedding_table: quantized
matrix:
  bits: [4, 8]
  zero_points: [none, packed]
  hidden_size: [256, 160]
  precision: [f32, f16]
include:
  - {block_size: [16, 128], zero_points: [none, packed]}
  - {hidden_size: 200, zero_points: [none, packed]}
slow_on_software: true
