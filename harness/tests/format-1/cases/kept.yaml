description: Its snapshot was written in format 1, and is never recorded again.
model: {fixture: llama}
layers: 1
prompt_length: 8
decode: 2
embeddings: true
matrix:
  pooling: [none, mean]
