"""Registration of two preprocessed images. This package writes no files and draws nothing."""
