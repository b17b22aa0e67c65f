description: Embeddings, pooled or not, with all, the last or none of the logits.
model:
  fixture: llama
matrix:
  embeddings: [false, true]
  pooling: [none, mean, last, cls]
  logits: [none, last, all]
include:
  - {embeddings: true, pooling: [mean, last], logits: last, precision: f16, prompt_length: 8}
