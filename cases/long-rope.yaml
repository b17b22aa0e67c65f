description: Prompts on both sides of LongRoPE's switch, and decoding across it.
model:
  fixture: phi3
layers: 1
long_rope: 24
matrix:
  prompt_length: [long_rope - 2, long_rope - 1, long_rope, long_rope + 1]
  rotary: [inside, apart]
  precision: [f32, f16]
slow_on_software: true
