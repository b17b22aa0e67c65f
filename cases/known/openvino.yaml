- reason: OpenVINO's MatMulNBits ignores g_idx
  provider: openvino
  settings: {group_index: true}
  kind: mismatch
  error: [0.2, 4]

- reason: GatherBlockQuantized in OpenVINO's own ONNX Runtime 1.24 misreads zero points when a row has an odd number of blocks
  provider: openvino
  settings: {embedding_table: quantized, bits: 4, zero_points: packed, hidden_size: [160, 200]}
  kind: mismatch
  error: [0.5, 4]

# In these three the provider claims nodes that it then cannot compile, where it should leave them to the CPU.
- reason: OpenVINO takes the standard Attention operator and then fails to load it
  provider: openvino
  settings: {attention: standard}
  kind: error
  message: "Exception while Reading network"

- reason: OpenVINO takes a SkipLayerNormalization that returns its sum and then fails to load it
  provider: openvino
  case: norms
  settings: {norm: layer, norm_form: skip}
  kind: error
  message: Expected output number of SkipLayerNormalization node is 4

- reason: OpenVINO's partitions around RMSNormalization form a cycle
  provider: openvino
  settings: {norm: rms, norm_form: standard, offset: none}
  kind: error
  message: the graph is not acyclic

# It crashes while creating the session, from Python too.
- reason: OpenVINO crashes on two layers with biased products and a rotary operator
  provider: openvino
  settings: {layers: ">= 2", bias: true, rotary: [apart, standard], matmul: nbits, norm: rms, norm_form: skip}
  kind: crash
