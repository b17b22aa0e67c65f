description: An encoder on llama.cpp, whose attention needs a whole call in one micro-batch.
model:
  fixture: bert
providers: [llama-*]
matrix:
  pooling: [none, mean, last, cls]
  sequences: [1, 3]
include:
  - {sequences: 3, padding: right}
  - {accuracy_level: 4}
  - {flash_attention: true}
  - {micro_batch_tokens: 32, prompt_length: [32, 33]}
slow_on_software:
  - sequences: 3
  - accuracy_level: 4
  - flash_attention: true
  - micro_batch_tokens: 32
