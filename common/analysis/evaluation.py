"""Landmark errors of a transform, and their summary statistics over pairs."""

import math

import numpy as np

from common.geometry.coordinates import compute_scale_factors
from common.geometry.transform import Transform
from common.models.method import Method
from common.preprocessing.image import PreprocessedImage
from common.types import Array, Row

AUC_LIMIT = 25  # px: the threshold that FIRE's authors use
LABEL_COLUMNS = ("pair", "category", "eye", "status", "reason", "seen")


def compute_landmark_residuals(transform: Transform, landmarks: Array) -> Array:
    """Return the `(n, 2)` residuals of `landmarks`, in fixed-image px.

    A folded transform has no inverse, so its residuals are measured in the moving image and scaled.
    """
    fixed, moving = landmarks[:, :2], landmarks[:, 2:]
    if not transform.folded():
        return transform.map_points(moving) - fixed
    scale = compute_scale_factors(transform.moving.shape, transform.fixed.shape)
    return (transform.inverse().map_points(fixed) - moving) * scale


def compute_pair_metrics(
    method: Method,
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    transform: Transform,
    landmarks: Array | None,
) -> Row:
    """Return the landmark error, the folded fraction and the paper's metrics.

    `rmse` is in px at the paper's input size.
    """
    metrics = {}
    if landmarks is not None:
        residuals = compute_landmark_residuals(transform, landmarks)
        size = method.get_preset("paper").pipeline.input_size or 1
        scaled_residuals = residuals * compute_scale_factors(transform.fixed.shape, (size, size))
        metrics["error_px"] = compute_mean_distance(residuals)
        # SDRN's equation 14
        metrics["rmse"] = math.sqrt(np.mean((scaled_residuals**2).sum(axis=1)))
    return (
        metrics | {"folded": transform.folded()} | method.compute_metrics(fixed, moving, transform)
    )


def make_identity_transform(fixed: PreprocessedImage, moving: PreprocessedImage) -> Transform:
    """Return the transform that only rescales one frame to the other, as the papers' baseline."""
    field_of_view = fixed.field_of_view
    identity = Transform.from_function(
        field_of_view, moving.field_of_view.resize(field_of_view.shape), np.copy
    )
    return identity.resize(field_of_view.shape, moving.source.shape)


def group_rows(rows: list[Row]) -> dict[str, list[Row]]:
    categories = dict.fromkeys(row["category"] for row in rows if row["category"])
    return {"all": rows} | {
        name: [row for row in rows if row["category"] == name] for name in categories
    }


def get_pair_errors(rows: list[Row]) -> Array:
    """Return the error of each pair that has landmarks. A failed pair's error is infinite."""
    return np.array([row.get("error_px", np.inf) for row in rows if row["has_landmarks"]])


def summarize_rows(rows: list[Row]) -> Row:
    """Return counts, the AUC, and each metric's mean and standard deviation over its pairs."""
    errors, statuses = get_pair_errors(rows), [row["status"] for row in rows]
    below_threshold = errors[:, None] < np.arange(1, AUC_LIMIT + 1)
    summary: Row = {
        "pairs": len(rows),
        "refused": statuses.count("refused"),
        "errors": statuses.count("error"),
        "auc": float(below_threshold.mean()) if len(errors) else None,
        **dict.fromkeys(("mean_error_px", "global_error_px", "folded", "dice")),
    }
    for name in list_metric_names(rows):
        values = [row[name] for row in rows if name in row]
        key = "mean_error_px" if name == "error_px" else name
        summary |= {key: float(np.mean(values)), f"{key}_std": float(np.std(values))}
    return summary


def list_metric_names(rows: list[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if name not in (*LABEL_COLUMNS, "has_landmarks")]


def compute_mean_distance(vectors: Array) -> float:
    return float(np.linalg.norm(vectors, axis=1).mean())
