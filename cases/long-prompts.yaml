description: Lengths around the larger powers of two, and decoding across each.
model:
  fixture: llama
layers: 1
matrix:
  prompt_length: [254, 255, 256, 257, 510, 511, 512, 513, 1022, 1023, 1024, 1025]
include:
  - {prompt_length: [257, 513, 1025], precision: f16}
  - {prompt_length: [257, 1025], accuracy_level: 4}
  - {prompt_length: [257, 513], prefill_chunk: [30, 128], precision: [f32, f16]}
  - {prompt_length: 513, attention: [mha, standard, plain]}
  # A model with a longer context can fail at the same absolute length.
  - {context: 32768, prompt_length: [2047, 2049], tier: full}
  - {context: 32768, prompt_length: [4097, 8193], prefill_chunk: [none, 512], tier: full}
  - {context: 32768, prompt_length: 4097, prefill_chunk: 30, tier: full}
slow_on_software: true
