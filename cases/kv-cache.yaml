description: Growing and shared caches of any capacity, fed whole, in chunks or token by token, with junk in unused slots.
model:
  fixture: llama
decode: 8
sample: pairwise
matrix:
  cache: [growing, shared]
  mask: [growing, static]
  max_length: [none, 33, 256, context]
  cache_junk: [none, large, infinity, nan]
  prefill_chunk: [none, 1, 7]
  rotary: [inside, apart]
  precision: [f32, f16]
include:
  - {cache: [growing, shared], prefill_chunk: [none, 7], precision: [f32, f16]}
  - {attention: [mha, standard, plain], kv_heads: [2, 4], prefill_chunk: 7}
  - {decode: 48, cache: [growing, shared], precision: [f32, f16]}
slow_on_software: true
