- reason: GroupQueryAttention is wrong on software adapters for 32 or more tokens in one call
  provider: webgpu
  device: software
  settings: {attention: gqa, tokens_per_call: ">= 32"}
  kind: mismatch
  error: [0.05, 2]
