"""Feature extraction and matching: fast corner patches, and the more robust RootSIFT."""

from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import rescale_points
from common.preprocessing.contrast import blur_gaussian, convert_to_uint8
from common.preprocessing.pyramid import Pyramid
from common.types import Array

DOWNSAMPLE_FACTOR = 2  # features are detected at half the working size, which reduces noise
MAX_CORNER_COUNT = 900
CORNER_SPACING = 5  # downsampled px
PATCH_OFFSETS = np.arange(-10, 11, 2)  # downsampled px: 11 samples span a bifurcation
MAX_KEYPOINT_COUNT = 2500
SIFT_CONTRAST = 0.01  # a quarter of OpenCV's default, because vessels have low contrast


class Features(NamedTuple):
    """`(n, 2)` working points, and their `(n, d)` descriptors of unit length."""

    points: Array
    descriptors: Array


def extract_corner_features(normalized: Pyramid, mask: Pyramid) -> Features:
    """Extract upright corner patches. They are fast, but fail beyond about 15° or 20% in scale."""
    image = blur_gaussian(normalized[DOWNSAMPLE_FACTOR], 1)
    corners = cv2.goodFeaturesToTrack(
        image, MAX_CORNER_COUNT, 0.01, CORNER_SPACING, mask=_downsample_mask(mask), blockSize=5
    )
    points = np.empty((0, 2), int) if corners is None else corners.reshape(-1, 2).astype(int)
    patch_radius = PATCH_OFFSETS.max()
    padded = np.pad(image, patch_radius)
    window_offsets = (PATCH_OFFSETS[:, None] * padded.shape[1] + PATCH_OFFSETS).ravel()
    centers = (points[:, 1] + patch_radius) * padded.shape[1] + points[:, 0] + patch_radius
    patches = padded.take(centers[:, None] + window_offsets)
    patches -= patches.mean(axis=1, keepdims=True)
    return Features(rescale_points(points, DOWNSAMPLE_FACTOR), _normalize_rows(patches))


def extract_rootsift_features(normalized: Pyramid, mask: Pyramid) -> Features:
    """Extract RootSIFT (Arandjelović and Zisserman 2012), invariant to rotation and scale."""
    sift = cv2.SIFT_create(MAX_KEYPOINT_COUNT, contrastThreshold=SIFT_CONTRAST, edgeThreshold=20)
    image = convert_to_uint8(normalized[DOWNSAMPLE_FACTOR])
    keypoints, descriptors = sift.detectAndCompute(image, _downsample_mask(mask))
    if not keypoints:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.float32))
    points = np.array([keypoint.pt for keypoint in keypoints])
    return Features(
        rescale_points(points, DOWNSAMPLE_FACTOR), _normalize_rows(np.sqrt(descriptors))
    )


def match_mutual_nearest(fixed: Features, moving: Features) -> tuple[Array, Array]:
    """Return the points whose descriptors are mutual nearest neighbors, the most similar first."""
    if not (len(fixed.points) and len(moving.points)):
        return fixed.points[:0], moving.points[:0]
    similarity = fixed.descriptors @ moving.descriptors.T
    match_index = similarity.argmax(axis=1)
    best_similarity = similarity[np.arange(len(match_index)), match_index]
    mutual = np.flatnonzero(best_similarity == similarity.max(axis=0)[match_index])
    mutual = mutual[np.argsort(-best_similarity[mutual], kind="stable")]
    # SIFT repeats a point for each of its orientations, and RANSAC would count each copy.
    _, unique_indices = np.unique(np.rint(fixed.points[mutual]), axis=0, return_index=True)
    mutual = mutual[np.sort(unique_indices)]
    return fixed.points[mutual], moving.points[match_index[mutual]]


def _downsample_mask(mask: Pyramid) -> Array:
    return (mask[DOWNSAMPLE_FACTOR] == 1).view(np.uint8)


def _normalize_rows(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
