"""Seeded perturbations that simulate clinical images, each with a strength from 0 to 1.

A perturbation takes an `AnnotatedImage`, which is an image with its landmarks, and returns another.
"""

from typing import NamedTuple

import cv2
import numpy as np

from common.preprocessing.field_of_view import detect_field_of_view


class AnnotatedImage(NamedTuple):
    image: np.ndarray
    points: np.ndarray


def apply_affine(sample, matrix, size):
    image = cv2.warpAffine(sample.image, matrix, size, flags=cv2.INTER_CUBIC)
    return AnnotatedImage(image, sample.points @ matrix[:, :2].T + matrix[:, 2])


def _rotate_and_scale(sample, angle, scale):
    height, width = sample.image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, scale)
    return apply_affine(sample, matrix, (width, height))


def _compute_retina_mask(sample):
    return detect_field_of_view(np.atleast_3d(sample.image)).make_mask()[..., None] > 0


def _replace_pixels(sample, values):
    return AnnotatedImage(np.clip(values + 0.5, 0, 255).astype(np.uint8), sample.points)


def _crop(sample, x_fraction, y_fraction):
    height, width = sample.image.shape[:2]
    left, top = int(width * x_fraction), int(height * y_fraction)
    return AnnotatedImage(
        sample.image[top : height - top, left : width - left], sample.points - (left, top)
    )


def _generate_smooth_noise(sample, rng, cell_count):
    field = rng.random((cell_count, cell_count), np.float32)
    return cv2.resize(field, sample.image.shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def rotate_image(sample, strength, rng):
    return _rotate_and_scale(sample, 180 * strength * rng.choice([-1, 1]), 1)


def rotate_on_larger_canvas(sample, angle):
    """Rotate by `angle` degrees without cutting off the corners."""
    height, width = sample.image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    size = np.ceil(np.abs(matrix[:, :2]) @ (width, height)).astype(int)
    matrix[:, 2] += (size - (width, height)) / 2
    return apply_affine(sample, matrix, size.tolist())


def resize_image(sample, strength, rng):
    scale = 2 ** (strength * rng.choice([-1, 1]))
    image = cv2.resize(sample.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return AnnotatedImage(image, (sample.points + 0.5) * scale - 0.5)


def narrow_field_of_view(sample, strength, rng):
    zoomed = _rotate_and_scale(sample, rng.uniform(-10, 10), 2**strength)
    return AnnotatedImage(zoomed.image * _compute_retina_mask(sample), zoomed.points)


def add_margin(sample, strength, rng):
    color = int(rng.choice([255, 200, 128, 60]))
    # Half of the time the black corners stay, as in a screenshot.
    image = (
        sample.image
        if rng.random() < 0.5
        else np.where(_compute_retina_mask(sample), sample.image, color)
    )
    pad = int(0.3 * strength * len(image)) + 8
    padded = np.pad(image, ((pad, pad // 2), (pad, pad), (0, 0)), constant_values=color)
    return AnnotatedImage(padded.astype(np.uint8), sample.points + pad)


def crop_edges(sample, strength, rng):
    return _crop(sample, *rng.permutation([0.25 * strength, 0.05 * strength]))


def crop_to_interior(sample, strength, rng):
    return _crop(sample, 0.17 + 0.06 * strength, 0.17 + 0.06 * strength)


def add_text(sample, strength, rng):
    image, scale = sample.image.copy(), len(sample.image) / 1000
    color = (255,) * 3 if rng.random() < 0.7 else (0,) * 3
    for line in range(1 + int(7 * strength)):
        characters = "".join(rng.choice(list("ABCDEFGHKLMNPRSTVWXZ0123456789  /:"), 26))
        origin = (int(scale * rng.uniform(10, 400)), int(scale * (60 + 125 * line)))
        cv2.putText(
            image, characters, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, color, 2, cv2.LINE_AA
        )
    return AnnotatedImage(image, sample.points)


def reduce_exposure(sample, strength, rng):
    noise = rng.standard_normal(sample.image.shape, np.float32)
    return _replace_pixels(
        sample, sample.image * np.float32(0.15**strength) + strength * 0.7 * noise
    )


def add_haze(sample, strength, rng):
    haze_opacity = np.clip(
        0.8 * strength * (0.6 + 0.6 * _generate_smooth_noise(sample, rng, 4)), 0, 0.88
    )
    blurred = cv2.GaussianBlur(sample.image, None, 0.3 + len(sample.image) / 500 * strength)
    noise = rng.standard_normal(sample.image.shape, np.float32)
    return _replace_pixels(
        sample,
        (blurred * (1 - haze_opacity) + haze_opacity * np.float32([190, 160, 130]) + noise)
        * _compute_retina_mask(sample),
    )


def add_blur(sample, strength, rng):
    blurred = cv2.GaussianBlur(sample.image, None, 0.3 + len(sample.image) / 200 * strength)
    return _replace_pixels(sample, blurred + rng.standard_normal(blurred.shape, np.float32))


def compress_jpeg(sample, strength, rng):
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(60 * (12 / 60) ** strength)]
    encoded = cv2.imencode(".jpg", sample.image[..., ::-1], quality)[1]
    return AnnotatedImage(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), sample.points)


def simulate_red_free(sample, strength, rng):
    gray = sample.image[..., 1:].mean(axis=2, dtype=np.float32)
    return _replace_pixels(sample, 255 * (gray / gray.max()) ** (1 - 0.5 * strength))


def simulate_angiogram(sample, strength, rng):
    green = sample.image[..., 1:2].astype(np.float32) + 1
    background = cv2.GaussianBlur(green, None, len(green) / 60)[..., None]
    dye = (
        90
        + 500 * np.maximum(1 - green / background, -0.03)
        + 50 * strength * _generate_smooth_noise(sample, rng, 24)
    )
    noise = 6 * strength * rng.standard_normal(dye.shape, np.float32)
    return _replace_pixels(sample, ((dye + noise) * _compute_retina_mask(sample))[..., 0])


def add_dust(sample, strength, rng):
    transmission = np.ones(sample.image.shape[:2], np.float32)
    side = len(transmission)
    for _ in range(int(10 + 190 * strength)):
        center = rng.integers(side, size=2).tolist()
        cv2.circle(
            transmission, center, int(side * rng.uniform(0.002, 0.009)), rng.uniform(0.5, 0.85), -1
        )
    for _ in range(int(5 * strength)):
        hair = rng.uniform(0, side, 2) + np.cumsum(rng.normal(3, 4, (20, 2)), axis=0) * side / 1000
        cv2.polylines(transmission, [hair.astype(np.int32)], False, 0.6, 2)
    return _replace_pixels(
        sample, sample.image * cv2.GaussianBlur(transmission, None, side / 700)[..., None]
    )


def add_reflections(sample, strength, rng):
    glare = np.zeros(sample.image.shape[:2], np.float32)
    side = len(glare)
    for _ in range(int(4 + 36 * strength)):
        center = rng.uniform(0.15 * side, 0.85 * side, 2)
        box = cv2.boxPoints((center, rng.uniform(0.004, 0.06, 2) * side, rng.uniform(0, 180)))
        cv2.fillConvexPoly(glare, box.astype(np.int32), rng.uniform(30, 160))
    return _replace_pixels(
        sample,
        sample.image
        + cv2.GaussianBlur(glare, None, side / 700)[..., None] * _compute_retina_mask(sample),
    )


def flip_horizontally(sample, strength, rng):
    return AnnotatedImage(
        sample.image[:, ::-1], sample.points * (-1, 1) + (sample.image.shape[1] - 1, 0)
    )


# Each is applied to one image, and the pair must still register.
SINGLE_IMAGE_PERTURBATIONS = (
    rotate_image,
    resize_image,
    narrow_field_of_view,
    add_margin,
    crop_edges,
    crop_to_interior,
    add_text,
    reduce_exposure,
    add_haze,
    add_blur,
    compress_jpeg,
    simulate_red_free,
    simulate_angiogram,
)
# Each is applied identically to both images, as a static artifact. A refusal is also correct.
STATIC_PERTURBATIONS = (add_dust, add_reflections, add_text)
