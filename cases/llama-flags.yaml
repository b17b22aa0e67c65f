description: llama.cpp's embeddings flag, set at creation or switched later, with each pooling and each request for logits.
model:
  fixture: llama
providers: [llama-*]
matrix:
  embeddings: [false, true]
  logits: [none, last, all]
  pooling: [none, mean, last, cls]
  sequences: [1, 3]
  embeddings_switch: [false, true]
include:
  - {embeddings: [false, true], logits: [none, all], sequences: 3, padding: right}
slow_on_software:
  - sequences: 3
  - logits: last
