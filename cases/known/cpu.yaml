# Faults of the pinned releases are listed in this folder. Those that only older ones have are not, so they fail there.

- reason: the CPU's MatMulNBits with g_idx is wrong for 2 bits, and for packed zero points
  provider: [cpu, genai-cpu]
  settings:
    - {group_index: true, bits: 2, zero_points: [none, packed]}
    - {group_index: true, bits: 4, zero_points: packed}
  kind: mismatch
  error: [0.5, 20]
