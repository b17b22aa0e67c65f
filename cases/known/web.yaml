# These are the native CPU provider's kernels, and it has the same fault.
- reason: MatMulNBits with g_idx is wrong for 2 bits, and for packed zero points
  provider: web-wasm
  settings:
    - {group_index: true, bits: 2, zero_points: [none, packed]}
    - {group_index: true, bits: 4, zero_points: packed}
  kind: mismatch
  error: [0.5, 20]

# The shader takes a count of words for an index into a vector of four, so only a block's first 32 weights are right.
- reason: JSEP's MatMulNBits is wrong for 4-bit blocks of 64 or more
  provider: web-jsep
  settings: {matmul: nbits, bits: 4, block_size: ">= 64"}
  kind: mismatch
  error: [0.5, 4]

# The kernel would refuse a window, but the attribute is never read.
- reason: JSEP's GroupQueryAttention ignores the sliding window
  provider: web-jsep
  settings: {attention: gqa, prompt_length: "> sliding_window - decode"}
  kind: mismatch
  error: [0.05, 4]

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

- reason: GroupQueryAttention is wrong on software adapters for 32 or more tokens in one call
  provider: web-webgpu
  device: software
  settings: {attention: gqa, tokens_per_call: ">= 32"}
  kind: mismatch
  error: [0.05, 2]

# The logits equal those of the same model without a cap.
- reason: GroupQueryAttention ignores the soft cap
  provider: web-webgpu
  settings: {attention: gqa, softcap: ">= 1"}
  kind: mismatch
  error: [0.2, 3]
