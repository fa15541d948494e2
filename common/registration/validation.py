"""Alignment validation: whether two images show the same retina and are correctly aligned.

Only thin dark ridges count, and only where they have the same orientation in both images. Dust is
round and reflections are bright, so neither is such a ridge. Each tile's weight is capped, so an
artifact that matches perfectly in one corner cannot validate a pair.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from common.geometry.grid import compute_node_positions
from common.geometry.transform import Transform
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.resizing import downsample
from common.preprocessing.ridges import (
    RIDGE_DOWNSAMPLE_FACTOR,
    TILE_SIZE,
    compute_black_tophat,
    compute_curvature,
)
from common.registration.config import RegistrationConfig
from common.registration.initializers.candidate import Support
from common.registration.resampling import Resampler
from common.types import Array

MIN_TILE_CORRELATION = 0.4  # the correlation at which a tile counts as agreeing
WEIGHT_CAP_PERCENTILE = 60  # the percentile of the tiles' vessel energy at which weights are capped
NEAR_IDENTITY_DISTANCE = 2.5  # working px: a smaller median displacement is near the identity
MIN_UNEVEN_STRETCH = 1.3  # a pixel aspect ratio of 1.7, which resizing a photograph does not give


@dataclass(frozen=True)
class AlignmentMetrics:
    """The metrics by which an alignment is accepted or rejected.

    `vessel_agreement` is the mean correlation of the vessels over tiles of the overlap, and is near
    0 for different eyes. `agreeing_share` is the fraction of those tiles above
    `MIN_TILE_CORRELATION`. `overlap_share` is a fraction of the smaller field of view.
    `significance` is defined by `compute_significance`, and is None where it was not measured.
    `unmatched_fraction` and `faint_significance` come from `compare_curves`, and may be None too.
    """

    overlap_share: float = 0.0
    vessel_agreement: float = 0.0
    agreeing_share: float = 0.0
    is_near_identity: bool = False
    has_opposite_polarity: bool = False
    has_uneven_sampling: bool = False
    # The largest Jacobian determinant in the overlap over the smallest; inf if it folds anywhere.
    distortion: float = 1.0
    significance: float | None = None
    unmatched_fraction: float | None = None
    faint_significance: float | None = None

    def to_dict(self) -> dict[str, float]:
        names = ("overlap_share", "vessel_agreement", "agreeing_share")
        metrics = {name: round(getattr(self, name), 3) for name in names}
        if self.significance is not None:
            metrics["significance"] = round(self.significance, 1)
        return metrics

    def get_rejection_reason(
        self, config: RegistrationConfig, search_count: int = 1, support: Support = Support.CHANCE
    ) -> str | None:
        """Return the reason to reject the alignment, or None if it is valid."""
        agreement, overlap = self.vessel_agreement, self.overlap_share
        details = f"agreement {agreement:.2f} over an overlap of {overlap:.0%}"
        min_significance = compute_min_significance(config, search_count)
        if self.significance is not None and self.significance < min_significance:
            return (
                f"the vessels don't agree (significance {self.significance:.1f}; "
                f"{min_significance:.1f} is needed)"
            )
        if overlap < config.min_overlap:
            return f"the views overlap too little to be sure ({details})"
        if self.is_near_identity and agreement < config.min_near_identity_agreement:
            return f"only marks that stay put match, such as dust, lettering or glare ({details})"
        min_agreement = config.min_agreement
        if self.has_opposite_polarity:
            min_agreement = config.min_opposite_polarity_agreement
        if agreement < min_agreement:
            if support is not Support.STRONG:
                return f"too few features match to vouch for vessels that agree in part ({details})"
            return (
                f"the vessels don't agree ({details}; {min_agreement} is needed): "
                "what matches may be glare, dust or lettering"
            )
        if self.distortion >= config.max_distortion:
            return f"the only alignment found bends the image more than an eye can ({details})"
        if (self.unmatched_fraction or 0) > self._compute_max_unmatched_fraction(config):
            return (
                "one image has clear vessels that the other lacks, or too few of them match "
                f"({details}): what matches may be dust, a hair, a grid or glare"
            )
        return None

    def _compute_max_unmatched_fraction(self, config: RegistrationConfig) -> float:
        limit = config.max_unmatched_fractions[1]
        # Two files with the same marks have the same pixel aspect ratio.
        if not self.has_uneven_sampling:
            distortion = 1 if self.is_near_identity else self.distortion
            limit = float(
                np.interp(
                    distortion, config.unmatched_limit_distortions, config.max_unmatched_fractions
                )
            )
        if not self.has_opposite_polarity:
            limit = min(limit, config.max_same_polarity_unmatched_fraction)
        if self.faint_significance is not None:
            factors = config.unconfirmed_limit_factor, 1
            limit *= float(np.interp(self.faint_significance, config.faint_significances, factors))
        return limit


def compute_min_significance(config: RegistrationConfig, search_count: int) -> float:
    """Return the significance that the best candidate of `search_count` searches must reach."""
    return config.min_significance + config.significance_growth * float(np.log(search_count))


def compute_vessel_products(
    fixed: PreprocessedImage, moving: PreprocessedImage, resample: Resampler
) -> tuple[Array, list[Array]]:
    """Return the downsampled overlap, and the dot products ab, aa and bb of the two ridge maps."""
    fixed_ridges, moving_tophat = fixed.ridge_components, moving.black_tophat
    # The brightest vessels resemble text. Against dark vessels, shared text cannot match anyway.
    if fixed.is_inverted and not moving.is_inverted:
        tophat = compute_black_tophat(fixed.green_pyramid, fixed.ridge_mask, remove_text=False)
        fixed_ridges = compute_curvature(tophat).select_ridges()
    elif moving.is_inverted and not fixed.is_inverted:
        moving_tophat = compute_black_tophat(
            moving.green_pyramid, moving.ridge_mask, remove_text=False
        )
    overlap = compute_ridge_overlap(fixed, moving, resample)
    # The intensity step at the overlap's edge is in both images, and would correlate with itself.
    inner = cv2.erode(overlap, np.ones((7, 7)), borderValue=0)
    moved_ridges = compute_curvature(resample(moving_tophat)).select_ridges()
    a_x, a_y, b_x, b_y = (plane * inner for plane in (*fixed_ridges, *moved_ridges))
    return overlap, [a_x * b_x + a_y * b_y, a_x * a_x + a_y * a_y, b_x * b_x + b_y * b_y]


def compute_ridge_overlap(
    fixed: PreprocessedImage, moving: PreprocessedImage, resample: Resampler
) -> Array:
    """Return float32 at the ridge maps' resolution, which is 1 where both images show retina."""
    return fixed.ridge_mask * (resample(moving.ridge_mask) > 0.99)


def compute_alignment_metrics(
    fixed: PreprocessedImage, moving: PreprocessedImage, transform: Transform
) -> AlignmentMetrics:
    """Compute the metrics of a transform between the two working images."""
    resample = Resampler.create(transform, RIDGE_DOWNSAMPLE_FACTOR)
    overlap, products = compute_vessel_products(fixed, moving, resample)
    tiles = downsample(overlap, TILE_SIZE) > 0.5
    if not tiles.any():
        return AlignmentMetrics()
    determinants = transform.grid.compute_jacobian_determinant()
    patch_overlap = cv2.resize(overlap, determinants.shape[::-1], interpolation=cv2.INTER_AREA)
    overlap_determinants = determinants[patch_overlap > 0.5]
    area_scale = max(float(np.median(overlap_determinants)), 1e-3)
    smaller_area = min(fixed.ridge_mask.sum(), moving.ridge_mask.sum() / area_scale)
    ab, aa, bb = (downsample(product, TILE_SIZE)[tiles] for product in products)
    energy = np.sqrt(aa * bb)
    correlation = ab / (energy + 1e-9)
    weights = np.minimum(energy, np.percentile(energy, WEIGHT_CAP_PERCENTILE)) + 1e-9
    points = compute_node_positions(fixed.working_field_of_view.shape, tiles.shape)[1:-1, 1:-1][
        tiles
    ]
    return AlignmentMetrics(
        overlap_share=min(1.0, float(overlap.sum() / smaller_area)),
        vessel_agreement=float(np.average(correlation, weights=weights)),
        agreeing_share=float(np.average(correlation > MIN_TILE_CORRELATION, weights=weights)),
        is_near_identity=_is_near_identity(fixed, moving, points, transform.grid(points)),
        has_uneven_sampling=bool(max(*fixed.stretch, *moving.stretch) > MIN_UNEVEN_STRETCH),
        has_opposite_polarity=fixed.is_inverted != moving.is_inverted,
        distortion=float(overlap_determinants.max() / overlap_determinants.min())
        if determinants.min() > 0
        else np.inf,
    )


def _is_near_identity(
    fixed: PreprocessedImage, moving: PreprocessedImage, points: Array, mapped: Array
) -> bool:
    """Test whether `mapped` is close to `points`, in source or in working coordinates.

    It is false for images of opposite polarity, where a shared artifact is dark in only one.
    """
    if fixed.is_inverted != moving.is_inverted:
        return False
    same_source_points = moving.to_working(fixed.to_source(points))
    distances = (
        np.linalg.norm(mapped - reference, axis=1) for reference in (points, same_source_points)
    )
    return any(np.median(distance) < NEAR_IDENTITY_DISTANCE for distance in distances)
