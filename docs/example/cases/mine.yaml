model: {fixture: llama}
layers: 1
matrix:
  block_size: [32, 64]
