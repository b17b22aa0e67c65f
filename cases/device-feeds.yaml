description: The ways that GenAI feeds CUDA and DirectML, on every provider. Under capture, decode steps replay fixed buffers.
model:
  fixture: llama
decode: 6
cache: shared
max_length: 64
matrix:
  graph_capture: [false, true]
  mask: [growing, static]
  # Exports for DirectML rotate apart, from `position_ids`.
  rotary: [inside, apart]
  precision: [f32, f16]
include:
  - {graph_capture: true, length_from: sum, precision: [f32, f16], invariant: [none, rerun, fresh]}
slow_on_software:
  - precision: f16
  - graph_capture: false
  - rotary: apart
