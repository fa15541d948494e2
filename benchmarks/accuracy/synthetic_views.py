"""Overlapping views synthesized from one image, so that the correct mosaic is known."""

import numpy as np

from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.types import Array

MAX_ROTATION = 0.05  # radians
MAX_CURVATURE = 0.03  # displacement at the border, as a fraction of a view's radius
BUMP_HEIGHT = 0.015  # fraction of the radius; local motion that no quadratic transform can fit
BUMP_SIGMA = 0.25  # fraction of the radius
VIGNETTING = 0.25  # fraction of the brightness that is lost at the border
EXPOSURE_RANGE = (0.7, 1.0)
APERTURE = 0.97  # diameter of the field of view, as a fraction of the image's side


def synthesize_view(
    image: Array, offset: tuple[float, float], width_fraction: float, side: int, seed: int
) -> tuple[Array, Transform]:
    """Return a circular view with random distortion and illumination, and its map to `image`.

    `offset` from the center and `width_fraction` are fractions of the image's width. `side` is the
    view's size in px.
    """
    rng = np.random.default_rng(seed)
    rotation, curvature, *bump_center = rng.uniform(-1, 1, 4)
    source = FieldOfView.from_shape((image.shape[0], image.shape[1]))

    def map_to_image(points: Array) -> Array:
        z = ((points + 0.5) * 2 / side - 1) @ [1, 1j]
        bump = BUMP_HEIGHT * np.exp(
            -((np.abs(z - complex(*bump_center) / 2) / BUMP_SIGMA) ** 2) / 2
        )
        z = z * np.exp(1j * MAX_ROTATION * rotation) + MAX_CURVATURE * curvature * z * z.real + bump
        relative_points = np.column_stack([z.real, z.imag]) * width_fraction / 2 + offset
        return relative_points * image.shape[1] + np.flip(source.shape) / 2

    transform = Transform.from_function(FieldOfView.from_shape((side, side)), source, map_to_image)
    axis = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    radius_squared = axis[:, None] + axis
    illumination = (1 - VIGNETTING * radius_squared) * (radius_squared < APERTURE**2)
    illumination *= rng.uniform(*EXPOSURE_RANGE)
    return (transform.warp(image) * illumination[..., None]).astype(
        image.dtype
    ), transform.inverse()
