description: Fusion, prepacking, memory planning and threads change no logit.
model:
  fixture: llama
bias: true
sample: pairwise
matrix:
  optimization: [none, basic, extended, all]
  prepacking: [false, true]
  memory_pattern: [false, true]
  threads: [1, 3]
  matmul: [nbits, qdq, dense]
  attention: [gqa, plain]
  norm_form: [apart, plain]
  precision: [f32, f16]
include:
  - {prepacking: [false, true], accuracy_level: [0, 4], zero_points: packed}
slow_on_software: true
