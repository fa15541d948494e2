"""Simulate static artifacts: marks of the camera or its software, which two images share.

Each function of `ARTIFACTS` takes a square float32 RGB image from 0 to 255 and a generator, and
returns another. One seed gives the same marks on any image. Lengths are fractions of the side.
"""

import cv2
import numpy as np

from benchmarks.robustness.perturbations import (
    AnnotatedImage,
    apply_affine,
    resize_image,
    rotate_on_larger_canvas,
)

OVERLAY_COLORS = ((255, 255, 255), (0, 0, 0), (90, 90, 90), (0, 255, 0), (255, 0, 0), (0, 0, 255))
LABEL_CHARACTERS = list("ABCDEFGHKLMNPRSTVWXZ0123456789  /:")
ETDRS_RADII = (1 / 6, 1 / 2, 1)  # of the grid's outer radius


def add_dust(image, rng):
    """Add 10 to 400 shadows of three sizes. The largest are defocused, and some are rings."""
    side, count = len(image), 10 * 40 ** rng.random()
    for fraction, max_radius, sigma in (
        (0.6, 0.004, 0.001),
        (0.3, 0.01, 0.002),
        (0.1, 0.03, 0.003),
    ):
        opacity = np.zeros((side, side), np.float32)
        for _ in range(round(fraction * count)):
            diameters = 2 * side * max_radius * rng.uniform(0.3, 1, 2)
            ellipse = (rng.uniform(0, side, 2), diameters, rng.uniform(0, 180))
            thickness = 3 if max_radius > 0.02 and rng.random() < 0.5 else cv2.FILLED
            cv2.ellipse(opacity, ellipse, rng.uniform(0.08, 0.6), thickness)
        image = _blend(image, opacity, 0, sigma)
    return image


def add_fibers(image, rng):
    """Add the shadows of 1 to 6 hairs or fibers, each 15% to 90% of the side long."""
    side = len(image)
    for _ in range(rng.integers(1, 7)):
        turns = rng.normal(rng.normal(0, 0.02), rng.uniform(0.02, 0.2), 60)
        steps = rng.uniform(0.15, 0.9) / 60 * np.exp(1j * (rng.uniform(0, 7) + np.cumsum(turns)))
        path = np.cumsum(steps).view(float).reshape(-1, 2)
        points = side * (path - path.mean(axis=0) + rng.uniform(0.2, 0.8, 2))
        opacity = np.zeros((side, side), np.float32)
        thickness = max(1, round(side * rng.uniform(0.002, 0.008)))
        cv2.polylines(opacity, [points.astype(np.int32)], False, rng.uniform(0.15, 0.7), thickness)
        image = _blend(image, opacity, 0, rng.uniform(0.001, 0.003))
    return image


def add_labels(image, rng):
    """Add 2 to 10 lines of text and a scale bar, in half of the cases with a black outline."""
    side = len(image)
    strokes = np.zeros((side, side), np.uint8)
    font_scale, thickness = side / 1000 * rng.uniform(0.6, 1.4), int(rng.integers(1, 3))
    for row in rng.choice(np.arange(0.05, 1, 0.05), rng.integers(2, 11), replace=False):
        text = "".join(rng.choice(LABEL_CHARACTERS, rng.integers(6, 30)))
        origin = (int(side * rng.uniform(0, 0.6)), int(side * row))
        cv2.putText(strokes, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, 255, thickness)
    bar = side * (rng.uniform(0.2, 0.7, 2) + np.array([[0, 0], [0, 0.1], [0.2, 0.1]]))
    cv2.polylines(strokes, [bar.astype(np.int32)], False, 255, 3)
    if rng.random() < 0.5:
        image = _blend(image, cv2.dilate(strokes, None) / np.float32(255), 0)
    return _blend(image, strokes / np.float32(255), rng.choice(OVERLAY_COLORS))


def add_grid(image, rng):
    """Add an ETDRS grid or a square grid, opaque or translucent."""
    side, thickness = len(image), int(rng.integers(1, 4))
    opacity = np.zeros((side, side), np.float32)
    if rng.random() < 0.5:
        center, radius = side * rng.uniform(0.4, 0.6, 2), side * rng.uniform(0.2, 0.45)
        for fraction in ETDRS_RADII:
            cv2.circle(opacity, center.astype(int), int(fraction * radius), 1, thickness)
        for direction in np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) / np.sqrt(2):
            ends = center + np.outer(ETDRS_RADII[::2], radius * direction)
            cv2.line(opacity, *ends.astype(int), 1, thickness)
    else:
        spacing = int(side * rng.uniform(0.08, 0.25))
        is_line = (np.arange(side) + rng.integers(spacing)) % spacing < thickness
        opacity[is_line] = opacity[:, is_line] = 1
    return _blend(image, opacity * min(1, rng.uniform(0.2, 1.4)), rng.choice(OVERLAY_COLORS))


def add_glare_arcs(image, rng):
    """Add 2 to 12 bright arcs around the optical axis, and a central reflection."""
    side = len(image)
    opacity = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(2, 13)):
        center = (side * rng.normal(0.5, 0.05, 2)).astype(int)
        axes = (side * rng.uniform(0.05, 0.48) * rng.uniform(0.9, 1, 2)).astype(int)
        angles = rng.uniform(0, 360), 0, rng.uniform(30, 270)
        thickness = max(1, round(side * rng.uniform(0.002, 0.015)))
        cv2.ellipse(opacity, center, axes, *angles, rng.uniform(0.08, 0.6), thickness)
    cv2.circle(opacity, (side // 2,) * 2, int(side * rng.uniform(0.005, 0.03)), 0.8, cv2.FILLED)
    return _blend(image, opacity, 255, rng.uniform(0.001, 0.004))


def add_mixture(image, rng):
    """Add dust, fibers and one other kind."""
    for add_artifact in (add_dust, add_fibers, rng.choice([add_labels, add_grid, add_glare_arcs])):
        image = add_artifact(image, rng)
    return image


ARTIFACTS = {
    "dust": add_dust,
    "fibers": add_fibers,
    "labels": add_labels,
    "grid": add_grid,
    "glare arcs": add_glare_arcs,
    "mixture": add_mixture,
}


def add_static_artifact(sample, name, seed):
    """Return the `AnnotatedImage` with the marks of `ARTIFACTS[name]`."""
    marked = ARTIFACTS[name](sample.image.astype(np.float32), np.random.default_rng(seed))
    return AnnotatedImage(np.rint(marked).astype(np.uint8), sample.points)


def crop_off_center(sample, rng):
    """Remove up to a quarter of the side from each edge."""
    side = len(sample.image)
    left, top, right, bottom = rng.integers(side // 4, size=4)
    image = sample.image[top : side - bottom, left : side - right]
    return AnnotatedImage(image, sample.points - (left, top))


def crop_narrow_field(sample, rng):
    """Keep a square of 30% to 50% of the side."""
    side = round(len(sample.image) * rng.uniform(0.3, 0.5))
    left, top = (len(sample.image) * rng.uniform(0.35, 0.65, 2) - side / 2).astype(int)
    image = sample.image[top : top + side, left : left + side]
    return AnnotatedImage(image, sample.points - (left, top))


def shift_image(sample, rng):
    """Shift by up to a tenth of the side, within a frame of the same size."""
    matrix = np.column_stack([np.eye(2), len(sample.image) * rng.uniform(-0.1, 0.1, 2)])
    return apply_affine(sample, matrix, sample.image.shape[1::-1])


# What may happen to one file after the marks were added, so that they no longer share its pixels.
EDITS = {
    "unchanged": lambda sample, _: sample,
    "rescaled": lambda sample, rng: resize_image(sample, rng.uniform(0.1, 0.7), rng),
    "cropped": crop_off_center,
    "cropped and rescaled": lambda sample, rng: resize_image(
        crop_off_center(sample, rng), 0.4, rng
    ),
    "narrow crop": crop_narrow_field,
    "shifted": shift_image,
    "rotated": lambda sample, rng: rotate_on_larger_canvas(sample, rng.uniform(-20, 20)),
    "inverted": lambda sample, _: AnnotatedImage(255 - sample.image[..., 1], sample.points),
}


def _blend(image, opacity, color, sigma=0.0007):
    blurred = cv2.GaussianBlur(opacity, None, sigma * len(image))[..., None]
    return image + blurred * (np.float32(color) - image)
