"""Measure the residual motion of registered ultra-widefield pairs, which have no landmarks.

Blocks of the fixed image are matched in the moved image by OpenCV's template matching. The filters
here are independent of the packages' own, and no mask of theirs selects the blocks.
"""

import importlib
import time
from pathlib import Path

import click
import cv2
import numpy as np

from common.datasets.pairs import read_pairs
from common.errors import RegistrationError
from common.io.source_image import SourceImage

WIDTH = 1536  # px: the width at which residuals are measured
BLOCK_SIZE, BLOCK_STRIDE, SEARCH_RADIUS = 64, 32, 16  # px
MIN_CORRELATION = 0.5
MIN_PEAK_RATIO = 1.25  # over the best match 4 px or more away: one straight vessel has no peak
TOLERANCE_PX = 1.5


def compute_detail(image):
    """Return the band of the green channel that holds the vessels, at `WIDTH`."""
    image = np.atleast_3d(image)
    green = image[..., image.shape[2] // 2].astype(np.float32)
    scale = WIDTH / green.shape[1]
    green = np.log(cv2.resize(green, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) + 8)
    return cv2.GaussianBlur(green, None, 1) - cv2.GaussianBlur(green, None, 4)


def compute_block_residuals(fixed, moved):
    """Return the displacement in px of each block that matches clearly, in the better polarity."""
    fixed, moved = compute_detail(fixed), compute_detail(moved)
    moved *= np.sign((fixed.clip(-0.05, 0.05) * moved.clip(-0.05, 0.05)).sum())
    residuals, window_size = [], BLOCK_SIZE + 2 * SEARCH_RADIUS
    for top in range(0, fixed.shape[0] - window_size, BLOCK_STRIDE):
        for left in range(0, fixed.shape[1] - window_size, BLOCK_STRIDE):
            window = np.s_[top : top + window_size, left : left + window_size]
            block = fixed[window][SEARCH_RADIUS:-SEARCH_RADIUS, SEARCH_RADIUS:-SEARCH_RADIUS]
            if min(block.std(), moved[window].std()) < 1e-3:
                continue
            scores = cv2.matchTemplate(moved[window], block, cv2.TM_CCOEFF_NORMED)
            _, peak, _, (x, y) = cv2.minMaxLoc(scores)
            runner_up = cv2.circle(scores.copy(), (x, y), 4, -1, -1).max()
            is_interior = min(x, y) > 0 and max(x, y) < 2 * SEARCH_RADIUS
            if is_interior and peak > max(MIN_CORRELATION, MIN_PEAK_RATIO * runner_up):
                dx = x + _interpolate_peak(*scores[y, x - 1 : x + 2]) - SEARCH_RADIUS
                dy = y + _interpolate_peak(*scores[y - 1 : y + 2, x]) - SEARCH_RADIUS
                residuals.append(np.hypot(dx, dy))
    return np.array(residuals)


def _interpolate_peak(before, peak, after):
    return (before - after) / (2 * (before - 2 * peak + after))


def add_motion(image, angle):
    """Rotate by `angle` degrees, scale by 0.93 and shift by 5% of the width."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 0.93)
    matrix[:, 2] += 0.04 * width, -0.03 * width
    return cv2.warpAffine(image, matrix, (width, height))


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, path_type=Path))
@click.option("--package", "package_names", multiple=True, default=["sdrn", "fundusnet"])
@click.option("--angle", "angles", multiple=True, default=[0, 12], help="0 adds no motion.")
def main(data_directory, package_names, angles):
    """Print the fraction of clearly matching blocks within 1.5 px, for each `uwf` pair."""
    pairs = read_pairs(data_directory / "multimodal/pairs.csv")
    click.echo("| pair | package | rotation | blocks | global | refined | CPU time |")
    click.echo("|---|---|---|---|---|---|---|")
    for pair in (pair for pair in pairs if pair.category == "uwf"):
        fixed, original = (SourceImage(path).pixels for path in pair.get_image_paths())
        for angle in angles:
            moving = add_motion(original, angle) if angle else original
            for package_name in package_names:
                register = importlib.import_module(package_name).register
                start = time.process_time()
                try:
                    result = register(fixed, moving)
                except RegistrationError:
                    click.echo(f"| {pair.name} | {package_name} | {angle}° | refused | | | |")
                    continue
                seconds = time.process_time() - start
                before, after = (
                    compute_block_residuals(fixed, transform.warp(moving))
                    for transform in (result.global_transform, result.transform)
                )
                click.echo(
                    f"| {pair.name} | {package_name} | {angle}° | {len(after)} "
                    f"| {(before < TOLERANCE_PX).mean():.0%} | {(after < TOLERANCE_PX).mean():.0%} "
                    f"| {seconds:.1f} s |"
                )


if __name__ == "__main__":
    main()
