description: Prompts on both sides of a sliding window, and decoding across its edge.
model:
  fixture: llama
matrix:
  sliding_window: [8, 64]
  prompt_length: [sliding_window - 2, sliding_window, sliding_window + 1, 2*sliding_window + 3]
  precision: [f32, f16]
include:
  - {sliding_window: [8, 64], prompt_length: 2*sliding_window + 3, prefill_chunk: 5, cache: [growing, shared], precision: [f32, f16]}
  - {sliding_window: 8, attention: [mha, standard, plain]}
slow_on_software:
  - sliding_window: 64
  - precision: f16
  - attention: [mha, standard, plain]
