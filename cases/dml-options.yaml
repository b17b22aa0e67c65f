description: DirectML gives the same logits with and without the driver's metacommands.
model:
  fixture: llama
providers: [dml]
layers: 1
matrix:
  dml.disable_metacommands: [false, true]
  precision: [f32, f16]
