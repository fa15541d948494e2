"""Seeded haze, eyelids and blood that hide a given fraction of a photograph's retina.

Each function takes a uint8 RGB image, the fraction and a generator. It returns the occluded image
and the occluder's opacity, from 0 to 1.
"""

import cv2
import numpy as np

from common.preprocessing.field_of_view import detect_field_of_view

SHAPE_SIZE = 182  # px along the longer side, at which an occluder's shape is generated


def add_haze(image, fraction, rng):
    """Blur and veil one side, with a soft border, as a cataract does."""
    width = max(image.shape)
    x, y = _make_rotated_coordinates(image, rng.uniform(0, 2 * np.pi))
    depth = x + rng.uniform(-0.5, 0.5) * y**2 + 0.04 * _generate_noise(x.shape, 5, rng)
    small = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(small, None, width / 4 * rng.uniform(0.004, 0.025))
    veil_opacity = rng.uniform(0.3, 0.85)
    veil = np.float32([170, 130, 100]) * rng.uniform(0.6, 1.1)
    layer = np.float32(blurred * (1 - veil_opacity) + veil_opacity * veil)
    return _composite(image, layer, depth, fraction, rng.uniform(0.01, 0.05), rng)


def add_eyelid(image, fraction, rng):
    """Cover the top or the bottom with a bright or dark lid, half of the time with lashes."""
    x, y = _make_rotated_coordinates(image, rng.choice([-1, 1]) * np.pi / 2 + rng.normal(0, 0.2))
    depth = x + rng.uniform(0.1, 0.5) * y**2
    if rng.random() < 0.5:
        lash_lengths = np.maximum(rng.normal(0, 0.05, 70), 0)
        depth += np.interp(y + 0.3 * x * y, np.linspace(-0.6, 0.6, 70), lash_lengths)
    color = np.float32([205, 150, 120]) * rng.choice([0.12, 0.6, 1, 1.2])
    texture = 1 + rng.uniform(0, 0.04) * _generate_noise(x.shape, 40, rng)
    return _composite(
        image, color * texture[..., None], depth, fraction, rng.uniform(0.001, 0.012), rng
    )


def add_blood(image, fraction, rng):
    """Cover an irregular region with mottled dark red, as a vitreous hemorrhage does."""
    x, y = _make_rotated_coordinates(image, rng.uniform(0, 2 * np.pi))
    depth = 0.04 * _generate_noise(x.shape, 7, rng) - np.hypot(x - rng.uniform(0, 0.3), y)
    texture = 1 + rng.uniform(0, 0.12) * _generate_noise(x.shape, 24, rng)
    layer = np.float32([85, 18, 12]) * rng.uniform(0.6, 1.3) * texture[..., None]
    return _composite(image, layer, depth, fraction, rng.uniform(0.003, 0.03), rng)


OCCLUDERS = (add_haze, add_eyelid, add_blood)


def _make_rotated_coordinates(image, angle):
    """Return `x` along `angle` and `y` across it, from the center, in units of the longer side."""
    shape = np.rint(np.array(image.shape[:2]) * SHAPE_SIZE / max(image.shape)).astype(int)
    rows, columns = np.indices(shape) - shape[:, None, None] / 2
    z = (columns + 1j * rows) / SHAPE_SIZE * np.exp(-1j * angle)
    return z.real, z.imag


def _generate_noise(shape, cell_count, rng):
    samples = rng.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(samples, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _composite(image, layer, depth, fraction, border_width, rng):
    """Blend `layer` over the `fraction` of the retina in which `depth` is largest."""
    size = image.shape[1::-1]
    field_of_view = detect_field_of_view(image)
    inside = field_of_view.resize(depth.shape).make_mask() > 0
    depth = np.float32(depth - np.quantile(depth[inside], 1 - fraction))
    depth = cv2.resize(depth, size, interpolation=cv2.INTER_CUBIC)
    opacity = np.clip(0.5 + depth / np.float32(2 * border_width), 0, 1) * field_of_view.make_mask()
    noise = rng.uniform(0, 2.5) * rng.standard_normal((*size[::-1], 1), np.float32)
    layer = cv2.resize(np.float32(layer), size, interpolation=cv2.INTER_CUBIC) + noise
    layer = layer.clip(0, 255).astype(np.uint8)
    return cv2.blendLinear(layer, image, opacity, 1 - opacity), opacity
