description: Each row of a batch is held to the reference of that row alone, padded or not.
model:
  fixture: llama
sample: pairwise
matrix:
  sequences: [2, 3]
  padding: [none, right, left]
  attention: [gqa, mha, standard, plain]
  kv_heads: [2, 4]
  cache: [growing, shared]
  sliding_window: [none, 8]
  precision: [f32, f16]
include:
  - {sequences: 3, padding: [none, right], rotary: [inside, apart], cache: [growing, shared], precision: [f32, f16]}
  - {sequences: 3, padding: [right, left], attention: [gqa, mha, standard, plain], sliding_window: [none, 8]}
  - {sequences: 3, padding: right, accuracy_level: 4}
  - {sequences: 2, embeddings: true, pooling: [none, mean, last], logits: [none, last, all]}
slow_on_software: true
