"""The bundled photograph, and a synthetic moving image with a known transform."""

from pathlib import Path

import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.types import Array

DEMO_IMAGE_PATH = Path(__file__).with_name("retina.jpg")


def synthesize_moving_image(image: Array, *, strength: float = 1) -> tuple[Array, Transform]:
    """Return `image` rotated, shifted, locally deformed and shaded, and the true transform."""
    field_of_view = FieldOfView.from_shape((image.shape[0], image.shape[1]))
    size = min(field_of_view.shape)
    center = (np.flip(field_of_view.shape) - 1) / 2

    def map_to_fixed(points: Array) -> Array:
        z = (points - center) @ [1, 1j] / size
        local_deformation = 0.008j * np.exp(-(np.abs(z - 0.12 + 0.15j) ** 2) / (2 * 0.1**2))
        z += strength * (
            z * (np.exp(0.08j) - 1) + 0.07 - 0.03j + 0.05 * z * z.real + local_deformation
        )
        return np.column_stack([z.real, z.imag]) * size + center

    motion = Transform.from_function(field_of_view, field_of_view, map_to_fixed)
    illumination = np.linspace(0.75, 1, field_of_view.shape[1], dtype=np.float32)[:, None]
    moving = np.atleast_3d(motion.warp(image)) * illumination
    return moving.astype(image.dtype).reshape(image.shape), motion.inverse()
