description: Each type of llama.cpp's cache, with and without flash attention, within and across its steps of 256 slots.
model:
  fixture: llama
providers: [llama-*]
matrix:
  kv_type: [f32, f16, q8_0]
  flash_attention: [false, true]
  prompt_length: [24, 254]
  sequences: [1, 2]
include:
  - {kv_type: [f16, q8_0], flash_attention: true, head_size: [32, 80, 128]}
  - {kv_type: [f16, q8_0], flash_attention: true, prefill_chunk: 7}
  - {kv_type: f16, flash_attention: true, sequences: 3, padding: right}
  - {kv_type: f16, flash_attention: true, invariant: fresh}
  # One key decides the output, so losing it shows even through f16's rounding.
  - {kv_type: f16, flash_attention: [false, true], focus: 500, prompt_length: 520, layers: 1}
slow_on_software:
  - prompt_length: "> 24"
  - sequences: "> 1"
  - head_size: "!= 64"
  - prefill_chunk: 7
  - kv_type: q8_0
