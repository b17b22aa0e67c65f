description: >
  Phi-3's window of 2047, with weights that make the token at its edge decide the output. One key
  among thousands is otherwise too little to show in f16.
model:
  fixture: llama
layers: 1
focus: 2047
prompt_length: 2056
matrix:
  sliding_window: [none, 2047]
  precision: [f32, f16]
include:
  - {sliding_window: 2047, prompt_length: 2046, precision: [f32, f16]}
  - {sliding_window: 2047, prefill_chunk: 30, cache: shared, precision: [f32, f16], tier: full}
slow_on_software: true
