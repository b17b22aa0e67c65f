description: Each way to tell attention which keys are hidden, whole and in chunks, with a window and with padding.
model:
  fixture: llama
kv_heads: 4
matrix:
  attention: [gqa, mha, standard, plain]
  masking: [boolean, causal, padding, bias]
  prefill_chunk: [none, 7]
  precision: [f32, f16]
include:
  - {attention: [gqa, mha, standard, plain], masking: [boolean, bias], sliding_window: 8, precision: [f32, f16]}
  - {attention: [mha, standard, plain], masking: [boolean, padding], sequences: 3, padding: [right, left], precision: [f32, f16]}
  - {masking: bias, sliding_window: 8, sequences: [1, 2], cache: shared}
slow_on_software: true
