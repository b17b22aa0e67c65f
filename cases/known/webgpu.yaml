# Each of these passes with that one node forced to the CPU. A causal model is right up to the row whose index is the subgroup size.
- reason: GroupQueryAttention is wrong on software adapters for 32 or more tokens in one call
  provider: [webgpu, genai-webgpu]
  device: software
  settings: {attention: gqa, tokens_per_call: ">= 32"}
  kind: mismatch
  message: prefill
  right_rows: 4
  error: [0.05, 2]

- reason: MultiHeadAttention is wrong on software adapters for 32 or more tokens in one call
  provider: [webgpu, genai-webgpu]
  device: software
  settings: {attention: mha, tokens_per_call: ">= 32"}
  kind: mismatch
  message: prefill
  error: [0.002, 2]

- reason: WebGPU's GroupQueryAttention does not apply the soft cap
  provider: [webgpu, genai-webgpu]
  settings: {attention: gqa, softcap: "> 0"}
  kind: mismatch
  error: [0.2, 2]

- reason: WebGPU's layer norms take the variance in one pass, which a large offset spoils
  provider: [webgpu, genai-webgpu]
  settings: {norm: layer, offset: ">= 30", precision: f32}
  kind: mismatch
  error: [0.00005, 0.002]

- reason: WebGPU's GatherBlockQuantized rejects valid zero points when a row has an odd number of blocks
  provider: [webgpu, genai-webgpu]
  settings: {embedding_table: quantized, bits: 4, zero_points: packed, hidden_size: [160, 200]}
  kind: error
  message: scales and zero_points must have the same shape
