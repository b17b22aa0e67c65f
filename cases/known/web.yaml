# These are the native CPU provider's kernels, and it has the same fault.
- reason: MatMulNBits with g_idx is wrong for 2 bits, and for packed zero points
  provider: web-wasm
  settings:
    - {group_index: true, bits: 2, zero_points: [none, packed]}
    - {group_index: true, bits: 4, zero_points: packed}
  kind: mismatch
  error: [0.5, 20]

# It begins exactly where 2 * tokens * keys * head_size reaches 2³¹.
- reason: GroupQueryAttention in f16 overflows WebAssembly's 32-bit sizes on a long prompt
  provider: web-wasm
  settings: {attention: gqa, precision: f16, head_size: 96, tokens_per_call: ">= 3345"}
  kind: error
  message: Integer overflow

# The shader takes a count of words for an index into a vector of four, so only a block's first 16 bytes are right.
- reason: JSEP's MatMulNBits is wrong for blocks of 32 bytes or more
  provider: web-jsep
  settings:
    - {matmul: nbits, bits: 4, block_size: ">= 64"}
    - {matmul: nbits, bits: 2, block_size: ">= 128"}
  kind: mismatch
  error: [0.5, 4]

# The kernel would refuse a window, but the attribute is never read.
- reason: JSEP's GroupQueryAttention ignores the sliding window
  provider: web-jsep
  settings: {attention: gqa, masking: usual, prompt_length: "> sliding_window - decode"}
  kind: mismatch
  error: [0.05, 4]

- reason: JSEP's GroupQueryAttention ignores the attention bias
  provider: web-jsep
  settings: {masking: bias, prompt_length: "> sliding_window - decode"}
  kind: mismatch
  error: [0.5, 4]

- reason: JSEP's MultiHeadAttention ignores its causal flag
  provider: web-jsep
  settings: {attention: mha, masking: causal, decode: "> 0"}
  kind: mismatch
  error: [0.5, 4]

# Whether heads share their keys is compiled into the shader, but is no part of its key in the cache.
- reason: JSEP's GroupQueryAttention reuses the shader of an earlier model whose heads share no keys
  provider: web-jsep
  versions: "<=1.31.1"
  settings: {attention: gqa, kv_heads: "< heads"}
  kind: unstable
  message: ["it gave mismatch: prefill logits differ from position 0:", in a fresh worker it passed]
  error: [0.5, 4]

# It shows when the CPU runs attention, and so the cache is downloaded.
- reason: JSEP keeps an input's old size when the same GPU buffer comes back with a shorter tensor
  provider: web-jsep
  versions: "<=1.31.1"
  settings: {attention: standard}
  kind: unstable
  message: [offset is out of bounds, in a fresh worker it passed]

- reason: JSEP's GroupQueryAttention takes the rotating part of a head for the whole head
  provider: web-jsep
  settings: {rotary: inside, rotary_percent: "< 100"}
  kind: mismatch
  error: [0.3, 4]

- reason: JSEP's DequantizeLinear does not unpack 4-bit codes
  provider: web-jsep
  settings: {matmul: qdq, bits: 4}
  kind: mismatch
  error: [0.5, 20]

- reason: JSEP's DequantizeLinear is wrong for 8-bit codes with one scale for the tensor, or with zero points
  provider: web-jsep
  settings:
    - {matmul: qdq, bits: 8, scales: tensor}
    - {matmul: qdq, bits: 8, zero_points: packed}
  kind: mismatch
  error: [0.5, 1.0e+12]

# The result depends on what lies past the row, so it may be a NaN as well.
- reason: JSEP's MatMulNBits is wrong where a row ends in part of a block
  provider: web-jsep
  settings: {matmul: nbits, hidden_size: 200}
  kind: mismatch
  error: [0.5, 20]

- reason: JSEP's MatMulNBits is wrong where a row ends in part of a block
  provider: web-jsep
  settings: {matmul: nbits, hidden_size: 200}
  kind: not-finite

- reason: JSEP's MatMulNBits rejects packed zero points of three or seven bytes a row
  provider: web-jsep
  settings:
    - {matmul: nbits, bits: 4, block_size: 32, zero_points: packed, hidden_size: 160}
    - {matmul: nbits, bits: 4, block_size: 16, zero_points: packed, hidden_size: 200}
  kind: error
  message: cannot convert shape

- reason: JSEP's GroupQueryAttention, with rotary inside it, is wrong when it decodes the shorter sequences of a batch
  provider: web-jsep
  settings:
    - {rotary: inside, padding: right}
    - {rotary: inside, padding: right, invariant: alone}
  kind: mismatch
  message: decode logits
  error: [0.3, 4]

# Past 65535 workgroups the dispatch is rounded up to a square, and the shader has no guard. The surplus writes are
# clamped to the buffer's end, which is the output's own end only where its size is one of the buffer pool's.
- reason: JSEP's MatMulNBits overwrites the last values of a large output that fills its buffer exactly
  provider: web-jsep
  device: SwiftShader
  case: half-context
  settings: {precision: f32, tokens_per_call: 2048}
  kind: mismatch
  message: prefill logits
  error: [0.005, 0.2]

# Four heads of 8193 by 8193 scores in f32 are just over SwiftShader's 1 GiB.
- reason: JSEP's GroupQueryAttention keeps a call's scores in one buffer, which outgrows the adapter's limit
  provider: web-jsep
  device: SwiftShader
  settings: {attention: gqa, precision: f32, heads: 4, tokens_per_call: "> 8192"}
  kind: error
  message: exceeds the max buffer size limit

- reason: the layer norms take the variance in one pass, which a large offset spoils
  provider: [web-wasm, web-jsep, web-webgpu]
  settings: {norm: layer, offset: ">= 30", precision: f32}
  kind: mismatch
  error: [0.00002, 0.002]

- reason: GatherBlockQuantized rejects valid zero points when a row has an odd number of blocks
  provider: web-webgpu
  settings: {embedding_table: quantized, bits: 4, zero_points: packed, hidden_size: [160, 200]}
  kind: error
  message: scales and zero_points must have the same shape

# The worst of 8193 rows is 2.0 away, and the same prompt passes in chunks of 30.
- reason: GroupQueryAttention is wrong on software adapters for 32 or more tokens in one call
  provider: web-webgpu
  device: software
  settings: {attention: gqa, tokens_per_call: ">= 32"}
  kind: mismatch
  message: prefill
  right_rows: 4
  error: [0.05, 2.5]

- reason: MultiHeadAttention is wrong on software adapters for 32 or more tokens in one call
  provider: web-webgpu
  device: software
  settings: {attention: mha, tokens_per_call: ">= 32"}
  kind: mismatch
  message: prefill
  error: [0.002, 2]

# The logits equal those of the same model without a cap.
- reason: GroupQueryAttention ignores the soft cap
  provider: web-webgpu
  settings: {attention: gqa, softcap: ">= 1"}
  kind: mismatch
  error: [0.2, 3]
