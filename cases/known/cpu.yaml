# OpenVINO leaves these nodes to its own copy of the CPU provider.
- reason: MatMulNBits with g_idx is wrong for 2 bits, and for packed zero points
  provider: [cpu, openvino]
  settings:
    - {group_index: true, bits: 2}
    - {group_index: true, zero_points: packed}
  kind: mismatch
  error: [0.5, 20]
