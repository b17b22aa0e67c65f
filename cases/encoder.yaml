description: An encoder's embeddings, in each form of attention, pooled and in padded batches.
model:
  fixture: bert
sample: pairwise
matrix:
  attention: [mha, standard, plain]
  norm_form: [skip, apart, plain]
  matmul: [nbits, dense]
  pooling: [none, mean, cls]
  prompt_length: [1, 24, 65]
  precision: [f32, f16]
include:
  - {attention: [mha, standard, plain], sequences: 3, padding: [right, left], precision: [f32, f16]}
  - {attention: [mha, standard], masking: [boolean, padding], sequences: 3, padding: right, precision: [f32, f16]}
  - {prompt_length: context, pooling: [none, mean]}
slow_on_software: true
