description: ggml's F32, F16, Q4_0 and Q8_0 products, for one token and for many, and both of its RoPE styles.
model:
  fixture: llama
providers: [llama-*]
layers: 1
matrix:
  bits: [4, 8]
  accuracy_level: [0, 4]
  precision: [f32, f16]
  prompt_length: [3, 24, 65]
include:
  - {bits: [4, 8], accuracy_level: 4, hidden_size: 160}
  - {bits: [4, 8], accuracy_level: 4, embedding_table: quantized}
  - {bias: true, accuracy_level: [0, 4]}
  - {rotary_style: [halves, interleaved], rotary_percent: [100, 50]}
  - {kv_heads: [1, 4], head_size: [32, 80, 128]}
slow_on_software:
  - bits: 8
  - precision: f16
  - prompt_length: "!= 24"
  - hidden_size: 160
  - head_size: "!= 64"
