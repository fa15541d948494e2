"""Examples, batches, augmentation and the training loop."""
