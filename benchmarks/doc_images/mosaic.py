"""Images of `docs/mosaic.md` and `docs/apply.md`: `python -m benchmarks.doc_images.mosaic`."""

from pathlib import Path

import cv2
import numpy as np

import sdrn
from benchmarks.accuracy.synthetic_views import synthesize_view
from common.datasets.demo import DEMO_IMAGE_PATH
from common.io.encoding import write_image
from common.io.points import move_points
from common.io.source_image import SourceImage
from common.types import Array

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs" / "images"
HEIGHT = 420  # px
OFFSETS = [(0.17, -0.15), (-0.17, 0.15), (0, 0), (-0.17, -0.15), (0.17, 0.15), (-0.24, 0)]
PAIR_OFFSETS = [(-0.2, -0.04), (-0.12, -0.12)]
VIEW_FRACTION = 0.44  # of the source image's width
VIEW_SIDE = 700  # px
INSIDE_COLOR, OUTSIDE_COLOR = (255, 255, 255), (60, 170, 255)


def synthesize_views(source_image: Array, offsets: list[tuple[float, float]]) -> list[Array]:
    return [
        synthesize_view(source_image, offset, VIEW_FRACTION, VIEW_SIDE, seed)[0]
        for seed, offset in enumerate(offsets)
    ]


def render_mosaic_image(source_image: Array) -> Array:
    """Render six views beside their mosaic."""
    views = synthesize_views(source_image, OFFSETS)
    view_grid = np.hstack([np.vstack(views[:3]), np.vstack(views[3:])])
    return np.hstack([resize_panel(view_grid), resize_panel(sdrn.mosaic(views).image)])


def render_apply_image(source_image: Array) -> Array:
    """Render points on the moving image, beside the same points mapped onto the fixed image."""
    fixed, moving = synthesize_views(source_image, PAIR_OFFSETS)
    transform = sdrn.register(fixed, moving).transform
    axis = np.linspace(0.14, 0.86, 7) * VIEW_SIDE
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    points = points[transform.moving.contains(points)]
    moved = move_points(transform, points)
    panels = []
    for image, image_points in ((moving, points), (fixed, moved.points)):
        panel = resize_panel(image)
        centers = np.rint(image_points * HEIGHT / len(image)).astype(int).tolist()
        for center, inside in zip(centers, moved.inside, strict=True):
            cv2.circle(panel, center, 5, INSIDE_COLOR if inside else OUTSIDE_COLOR, 1, cv2.LINE_AA)
        panels.append(panel)
    return np.hstack(panels)


def resize_panel(image: Array) -> Array:
    width = round(image.shape[1] * HEIGHT / len(image))
    return cv2.resize(image, (width, HEIGHT), interpolation=cv2.INTER_AREA)


if __name__ == "__main__":
    pixels = SourceImage(DEMO_IMAGE_PATH).pixels
    write_image(OUTPUT_DIRECTORY / "mosaic.jpg", render_mosaic_image(pixels))
    write_image(OUTPUT_DIRECTORY / "apply.jpg", render_apply_image(pixels))
