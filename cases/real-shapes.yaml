description: One layer with a real model's heads, widths or vocabulary, since some kernels go wrong only at such sizes.
model:
  fixture: llama
layers: 1
include:
  - {heads: 9, kv_heads: 3, hidden_size: 576, ffn_size: 1536, precision: [f32, f16]}
  - {vocab_size: 32064, precision: [f32, f16]}
  - {heads: 32, kv_heads: 32, head_size: 96, hidden_size: 3072, ffn_size: 8192, accuracy_level: [0, 4], precision: [f32, f16], tier: full}
  - {heads: 32, kv_heads: 8, head_size: 128, precision: [f32, f16], tier: full}
  - {heads: 8, kv_heads: 1, head_size: 256, precision: [f32, f16], tier: full}
  - {vocab_size: 151936, precision: [f32, f16], tier: full}
slow_on_software: true
