description: WebGPU's speed options change no logit.
model:
  fixture: llama
providers: [webgpu]
layers: 1
include:
  - {webgpu.validationMode: [disabled, full]}
  - {webgpu.storageBufferCacheMode: [disabled, lazyRelease, simple]}
  - {webgpu.enableMatmulFp32Accumulation: true, precision: f16}
slow_on_software: true
