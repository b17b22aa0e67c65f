description: CUDA's speed options, and TF32, which it uses unless told not to.
model:
  fixture: llama
providers: [cuda, genai-cuda]
layers: 1
include:
  - {cuda.use_tf32: true, matmul: [nbits, dense]}
  - {cuda.enable_skip_layer_norm_strict_mode: true, precision: f16}
