description: A provider agrees with itself.
model:
  fixture: llama
matrix:
  invariant: [chunked, fresh, unoptimized, rerun, one-thread]
  precision: [f32, f16]
include:
  - {invariant: alone, sequences: 3, padding: [none, right], precision: [f32, f16]}
  - {invariant: [fresh, rerun], cache: shared}
  - {invariant: [rerun, one-thread], prompt_length: 129, accuracy_level: [0, 4]}
slow_on_software: true
