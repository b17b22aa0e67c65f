description: Prompts on both sides of llama.cpp's micro-batch and of its batch, for each kind of output.
model:
  fixture: llama
providers: [llama-*]
# Older builds raise a smaller batch to 64.
batch_tokens: 96
micro_batch_tokens: 32
decode: 0
matrix:
  prompt_length: [31, 32, 33, 64, 95, 96]
  embeddings: [false, true]
  logits: [none, last, all]
  pooling: [none, mean, last, cls]
exclude:
  - {embeddings: true, logits: last}
  - {pooling: [mean, last, cls], logits: all}
include:
  - {prompt_length: batch_tokens + 1}
  - {prompt_length: batch_tokens + 1, embeddings: true, logits: none, pooling: [none, mean]}
  - {prompt_length: 2*batch_tokens + 1, prefill_chunk: batch_tokens, logits: [last, all], decode: 4}
  - {prompt_length: 2*batch_tokens + 1, prefill_chunk: micro_batch_tokens, embeddings: true, logits: none, pooling: [mean, last, cls]}
  # Two sequences share each limit.
  - {sequences: 2, prompt_length: [16, 17, 48], embeddings: true, logits: none, pooling: [none, mean, last, cls]}
  - {sequences: 2, prompt_length: [16, 17, 48, 49], logits: [last, all], decode: 4}
  - {sequences: 2, prompt_length: 48, padding: right, decode: 4}
slow_on_software:
  - prompt_length: "!= 64"
