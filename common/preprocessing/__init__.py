"""From a source image to the normalized maps that registration uses."""
