# Faults of the pinned build. Those that only older builds have are not listed, so they fail there.

# llama_decode pools each micro-batch alone and overwrites the sequence's result. The same prompt
# passes in calls of one micro-batch.
- reason: a mean over more than n_ubatch tokens is the mean of one micro-batch, with status 0
  provider: llama-*
  settings: {pooling: mean, tokens_per_call: "> micro_batch_tokens/sequences"}
  kind: mismatch
  message: prefill embeddings
  error: [0.03, 4]

- reason: cls pooling over more than n_ubatch tokens gives the last micro-batch's first token, with status 0
  provider: llama-*
  versions: ">5649"
  settings: {pooling: cls, tokens_per_call: "> micro_batch_tokens/sequences"}
  kind: mismatch
  message: prefill embeddings
  error: [0.5, 3]

- reason: llama_decode aborts on more than n_batch tokens, where it documents -1 for an invalid batch
  provider: llama-*
  settings: {tokens_per_call: "> batch_tokens/sequences"}
  kind: crash
  message: n_tokens_all <= cparams.n_batch

- reason: llama_decode aborts on more than n_ubatch tokens for an encoder, where it documents -1 for an invalid batch
  provider: llama-*
  case: llama-encoder
  settings: {tokens_per_call: "> micro_batch_tokens/sequences"}
  kind: crash
  message: encoder requires n_ubatch >= n_tokens
