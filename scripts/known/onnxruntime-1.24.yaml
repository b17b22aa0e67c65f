# Faults of the CPU kernels in the release that DirectML's wheel holds. Each shows on Linux too, and none in 1.32.0.

- reason: MatMulNBits returns garbage for blocks of 512
  provider: cpu
  versions: "1.24"
  settings: {matmul: nbits, block_size: 512}
  kind: mismatch
  error: [0.5, 1.0e+38]

- reason: MatMulNBits returns garbage for blocks of 512
  provider: cpu
  versions: "1.24"
  settings: {matmul: nbits, block_size: 512}
  kind: not-finite

- reason: MatMulNBits fails on 2 bits in f16
  provider: cpu
  versions: "1.24"
  settings: {bits: 2, precision: f16, group_index: false, zero_points: [none, packed]}
  kind: error
  message: nbits_ == 8

- reason: GatherBlockQuantized misreads zero points when a row has an odd number of blocks
  provider: cpu
  versions: "1.24"
  settings: {embedding_table: quantized, bits: 4, zero_points: packed, hidden_size: [160, 200]}
  kind: mismatch
  error: [0.5, 4]

- reason: the layer norms take the variance in one pass, which a large offset spoils
  provider: cpu
  versions: "1.24"
  settings: {norm: layer, offset: ">= 30", precision: f32}
  kind: mismatch
  error: [0.0001, 0.01]

- reason: the standard Attention operator is wrong with a soft cap
  provider: cpu
  versions: "1.24"
  settings: {attention: standard, softcap: ">= 1"}
  kind: mismatch
  error: [0.1, 2]
