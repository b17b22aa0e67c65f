description: Window, soft cap, rotary placement and style, bias and head shapes, alone and in pairs, in each form of attention.
model:
  fixture: llama
layers: 1
sample: pairwise
matrix:
  attention: [gqa, mha, standard, plain]
  rotary: [inside, apart, standard, plain]
  rotary_style: [halves, interleaved]
  rotary_percent: [100, 50]
  sliding_window: [none, 8]
  softcap: [none, 3]
  bias: [false, true]
  packed_qkv: [false, true]
  kv_heads: [1, 2, 4]
  head_size: [32, 64, 80, 128]
  precision: [f32, f16]
include:
  - {attention: [gqa, mha, standard, plain], kv_heads: [2, 4], precision: [f32, f16]}
  - {attention: [gqa, standard, plain], softcap: 3, precision: [f32, f16]}
  - {rotary: [inside, apart, standard, plain], rotary_style: [halves, interleaved], rotary_percent: [100, 50]}
  - {rotary: [inside, apart], rotary_style: interleaved, precision: f16}
  - {rotary: [inside, apart], packed_qkv: true, bias: [false, true]}
  - {rotary: [inside, apart], bias: true, layers: 2}
slow_on_software: true
