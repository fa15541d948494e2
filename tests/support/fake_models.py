"""Functions that stand in for a trained network."""

import numpy as np


def predict_zero_field(inputs):
    """Predict no displacement. A job runs a model function in-process, so no worker starts."""
    return {"field": np.zeros((*inputs["fixed"].shape[:3], 2), np.float32)}
