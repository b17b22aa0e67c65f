description: MatMulNBits' g_idx with each of its other inputs. Few kernels take it, so it would hide other pairs in quantized-layout.
model:
  fixture: llama
layers: 1
group_index: true
sample: pairwise
matrix:
  bits: [2, 4, 8]
  block_size: [32, 128]
  zero_points: [none, packed, float]
  bias: [false, true]
  hidden_size: [256, 200]
  accuracy_level: [0, 4]
  precision: [f32, f16]
include:
  - {zero_points: [none, float], bias: [false, true], precision: [f32, f16]}
slow_on_software: true
