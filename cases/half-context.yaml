description: Prompts on both sides of half the context, decoding across it, and up to the full context.
model:
  fixture: phi3
matrix:
  prompt_length: [context/2 - 3, context/2 - 1, context/2, context/2 + 1]
  # A fault in long calls masks every other, so each length is also fed in short ones.
  prefill_chunk: [none, 30]
include:
  - {prompt_length: context - 2, prefill_chunk: [none, 30]}
  - {prompt_length: context}
  - {prompt_length: [context/2, context/2 + 1, context], precision: f16}
  - {prompt_length: context/2 + 1, prefill_chunk: 30, precision: f16}
  - {prompt_length: context/2 + 1, cache: shared, mask: static, max_length: context}
slow_on_software: true
