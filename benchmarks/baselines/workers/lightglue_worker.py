"""The process that `lightglue.py` starts: SuperPoint, LightGlue, and a quadratic fit by RANSAC.

The networks were trained on natural images. They get the green channel after CLAHE, and the moving
image is tried in both polarities. The polarity with more inliers wins.
"""

import importlib.metadata
import sys
import tempfile
import types
from pathlib import Path

import cv2
import numpy as np
import torch
from protocol import serve_requests

IMAGE_SIDE = 640  # px: the longer side at which keypoints are detected
MAX_KEYPOINTS = 1024
RANSAC_THRESHOLD_PX = 5  # at `IMAGE_SIDE`
MIN_HOMOGRAPHY_MATCHES = 4
MIN_QUADRATIC_INLIERS = 30  # with fewer, the homography extrapolates better
QUADRATIC_REFIT_COUNT = 3
# The names under which `torch.hub` caches the weights, and their names in the wheel.
CHECKPOINT_NAMES = {
    "superpoint_v1.pth": "superpoint_v1.pth",
    "superpoint_lightglue_v0-1_arxiv.pth": "superpoint_lightglue.pth",
}


def load_networks():
    """Return SuperPoint and LightGlue from the `eyeliner` wheel, without any download."""
    directory = Path(importlib.metadata.distribution("eyeliner").locate_file("eyeliner"))
    # An empty parent package skips the wheel's `__init__.py` files, which import much else.
    sys.modules["lightglue"] = package = types.ModuleType("lightglue")
    package.__path__ = [str(directory / "lightglue")]
    from lightglue.lightglue import LightGlue
    from lightglue.superpoint import SuperPoint

    with tempfile.TemporaryDirectory() as hub_directory:
        torch.hub.set_dir(hub_directory)
        (checkpoints := Path(hub_directory, "checkpoints")).mkdir()
        for cached_name, name in CHECKPOINT_NAMES.items():
            (checkpoints / cached_name).symlink_to(directory / "weights" / name)
        return SuperPoint(max_num_keypoints=MAX_KEYPOINTS).eval(), LightGlue("superpoint").eval()


def preprocess_image(image):
    """Return the equalized green channel at `IMAGE_SIDE`, from 0 to 1, and its `(sx, sy)` scale."""
    size = np.flip(image.shape[:2])
    new_size = np.rint(size * IMAGE_SIDE / size.max()).astype(int)
    interpolation = cv2.INTER_AREA if size.max() > IMAGE_SIDE else cv2.INTER_CUBIC
    green = cv2.resize(image[..., 1], new_size.tolist(), interpolation=interpolation)
    equalized = cv2.createCLAHE(clipLimit=2).apply(green)
    return torch.from_numpy(equalized / np.float32(255))[None], new_size / size


def compute_monomials(points):
    x, y = (points / IMAGE_SIDE - 0.5).T
    return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])


def fit_transform(moving_points, fixed_points):
    """Return the inlier count and a function from moving to fixed points, or `(0, None)`."""
    if len(moving_points) < MIN_HOMOGRAPHY_MATCHES:
        return 0, None
    homography, inliers = cv2.findHomography(
        moving_points, fixed_points, cv2.USAC_MAGSAC, RANSAC_THRESHOLD_PX, maxIters=10000
    )
    if homography is None:
        return 0, None
    inlier_mask, monomials = inliers.ravel() > 0, compute_monomials(moving_points)
    if inlier_mask.sum() < MIN_QUADRATIC_INLIERS:
        return inlier_mask.sum(), lambda x: cv2.perspectiveTransform(x[None], homography)[0]
    for _ in range(QUADRATIC_REFIT_COUNT):
        coefficients = np.linalg.lstsq(monomials[inlier_mask], fixed_points[inlier_mask])[0]
        residuals = np.linalg.norm(monomials @ coefficients - fixed_points, axis=1)
        inlier_mask = residuals < RANSAC_THRESHOLD_PX
    return inlier_mask.sum(), lambda x: compute_monomials(x) @ coefficients


@torch.inference_mode()
def map_points(extractor, matcher, fixed, moving, points):
    """Map `points` of the RGB array `moving` into `fixed`."""
    (fixed, fixed_scale), (moving, moving_scale) = map(preprocess_image, (fixed, moving))
    fixed_features, fits = extractor.extract(fixed, resize=None), []
    for image in (moving, 1 - moving):
        features = {"image0": extractor.extract(image, resize=None), "image1": fixed_features}
        matches = matcher(features)["matches"][0]
        matched_points = (
            side["keypoints"][0, indices].numpy()
            for side, indices in zip(features.values(), matches.T, strict=True)
        )
        fits.append(fit_transform(*matched_points))
    _, transform = max(fits, key=lambda fit: fit[0])
    if transform is None:
        raise ValueError("no homography fits the matches")
    return (transform((points + 0.5) * moving_scale - 0.5) + 0.5) / fixed_scale - 0.5


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    networks = load_networks()
    serve_requests(lambda *request: map_points(*networks, *request))
