"""Methods, presets, run directories and inference. Importing this package loads no Keras."""
