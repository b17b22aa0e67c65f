description: Each normalisation operator, with outlier channels and large offsets. Every prompt holds an all-zero row.
model:
  fixture: llama
matrix:
  norm: [rms, layer]
  norm_form: [skip, apart, standard, plain]
  precision: [f32, f16]
include:
  # Squares of 256 and more overflow f16.
  - {norm: [rms, layer], norm_form: [skip, apart, standard, plain], outliers: 1000, precision: [f32, f16]}
  # A variance that is taken in one pass loses the square of this in precision.
  - {norm: [rms, layer], norm_form: [skip, apart, standard], offset: 30}
  - {norm: [rms, layer], norm_form: [skip, apart, standard], offset: 5, precision: f16}
  - {outliers: 20, accuracy_level: 4}
slow_on_software: true
