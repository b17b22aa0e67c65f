description: DequantizeLinear then MatMul, blocked, per channel and per tensor, fused or not.
model:
  fixture: llama
layers: 1
matmul: qdq
sample: pairwise
matrix:
  bits: [4, 8]
  scales: [block, channel, tensor]
  zero_points: [none, packed]
  block_size: [32, 128]
  hidden_size: [256, 160, 200]
  optimization: [none, all]
  accuracy_level: [0, 4]
  precision: [f32, f16]
include:
  - {bits: [4, 8], scales: [block, channel, tensor], zero_points: [none, packed]}
slow_on_software: true
