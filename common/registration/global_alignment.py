"""Global alignment: refine and validate candidate transforms until one has high confidence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from common.errors import RegistrationError
from common.geometry.quadratic import QuadraticTransform
from common.geometry.transform import Transform
from common.preprocessing.appearance import has_retinal_appearance, is_blank
from common.preprocessing.image import PreprocessedImage
from common.registration.block_matching import (
    FINE_LEVEL,
    refine_coarse_to_fine,
    refine_with_block_matching,
)
from common.registration.config import DEFAULT_CONFIG, RegistrationConfig
from common.registration.fitting import (
    limit_extrapolation,
    make_working_transform,
    refine_with_optical_flow,
    sample_overlap_points,
)
from common.registration.initializers.candidate import Candidate, Support
from common.registration.initializers.correlation import (
    generate_correlation_candidates,
    generate_neighboring_candidates,
)
from common.registration.initializers.features import generate_feature_candidates
from common.registration.resolution import equalize_resolution
from common.registration.unmatched_vessels import compare_curves
from common.registration.validation import (
    AlignmentMetrics,
    compute_alignment_metrics,
    compute_min_significance,
)
from common.types import Array, Metrics

# Of the overlap's tiles. Optical flow also tracks noise, and so extrapolates badly into haze or a
# shadow. Block matching weights each block by its evidence.
MIN_TRACKABLE_FRACTION = 0.75
MAX_JUDGED_ELONGATION = 2  # a longer image may be unevenly sampled, with seemingly parallel ridges
MAX_DUPLICATE_DISTANCE_PX = 2  # working px, on average


@dataclass(frozen=True, eq=False)
class Alignment:
    """A refined candidate. `working` is `quadratic`, sampled between the two working images."""

    candidate: Candidate
    quadratic: QuadraticTransform
    working: Transform
    metrics: AlignmentMetrics
    rejection_reason: str | None

    @property
    def fixed(self) -> PreprocessedImage:
        return self.candidate.fixed

    @property
    def moving(self) -> PreprocessedImage:
        return self.candidate.moving

    def collect_metrics(self) -> Metrics:
        """Return the initializer's and the validation's entries of `result.json`."""
        return {
            "initialization": self.candidate.initialization,
            "verified": self.rejection_reason is None,
            "matches": 0,
            **self.candidate.metrics,
            **self.metrics.to_dict(),
        }

    def to_source_transform(self, working: Transform) -> Transform:
        """Convert a transform between the working images to one between the source images."""
        fields_of_view = self.fixed.field_of_view, self.moving.field_of_view
        transform = Transform.from_function(*fields_of_view, partial(self._map_source, working))
        return transform.with_global_fit(partial(self._map_source, self.working))

    def _map_source(self, working: Transform, points: Array) -> Array:
        return self.moving.to_source(working.grid(self.fixed.to_working(points)))


class _MatchedCandidate(NamedTuple):
    """A candidate after block matching, which is not yet validated."""

    candidate: Candidate
    significance: float


def estimate_global_alignment(
    fixed: PreprocessedImage, moving: PreprocessedImage, config: RegistrationConfig = DEFAULT_CONFIG
) -> Alignment:
    """Align two images with no initial transform."""
    images = {"fixed": fixed, "moving": moving}
    if blank_roles := [role for role, image in images.items() if is_blank(image)]:
        subject = "both images are" if blank_roles[1:] else f"the {blank_roles[0]} image is"
        raise RegistrationError(f"no features match: {subject} blank", _get_empty_evidence())
    candidates = chain(
        generate_feature_candidates(fixed, moving), generate_correlation_candidates(fixed, moving)
    )
    return select_alignment(fixed, moving, candidates, config)


def select_alignment(
    fixed: PreprocessedImage,
    moving: PreprocessedImage,
    candidates: Iterable[Candidate],
    config: RegistrationConfig,
) -> Alignment:
    """Return the best valid alignment, or raise `RegistrationError` with the best metrics."""
    best = _find_best_alignment(candidates, config)
    if best is None:
        cause = _explain_mismatch(fixed, moving)
        raise RegistrationError(f"no features match: {cause}", _get_empty_evidence())
    reason = best.rejection_reason
    if reason and not _is_significant(best.candidate, best.metrics.significance, config):
        reason += f": {_explain_mismatch(fixed, moving)}"
    # One image with a retinal appearance is enough, since the other matches it.
    elif not any(map(has_retinal_appearance, (best.fixed, best.moving, fixed, moving))):
        reason = "neither picture looks like a retina"
    if reason:
        raise RegistrationError(reason, best.collect_metrics() | {"verified": False})
    return best


def _find_best_alignment(
    candidates: Iterable[Candidate], config: RegistrationConfig
) -> Alignment | None:
    """Return the first alignment of high confidence, or else the best one, valid or not."""
    alignments: list[Alignment] = []
    significant: list[Candidate] = []
    insignificant: list[_MatchedCandidate] = []
    for candidate in candidates:
        if candidate.initialization == "features" and candidate.support > Support.CHANCE:
            alignment = _align_with_optical_flow(candidate, config)
            if _has_high_agreement(alignment, config):
                return alignment
        matched = _match_candidate(candidate)
        if not _is_significant(*matched, config):
            insignificant.append(matched)
            continue
        if any(_is_duplicate(matched.candidate, other) for other in significant):
            continue
        matched = _search_neighborhood(matched)
        significant.append(matched.candidate)
        alignments.append(_align_with_block_matching(matched, config))
        if _has_high_significance(alignments[-1], config):
            break
    if alignments:
        return max(alignments, key=_score_alignment)
    if insignificant:
        return _validate_candidate(*max(insignificant, key=lambda x: x.significance), config)
    return None


def _align_with_optical_flow(candidate: Candidate, config: RegistrationConfig) -> Alignment:
    quadratic = refine_with_optical_flow(candidate.fixed, candidate.moving, candidate.quadratic)
    alignment = _validate_candidate(replace(candidate, quadratic=quadratic), None, config)
    if not _has_high_agreement(alignment, config):
        return alignment
    candidate = equalize_resolution(alignment.candidate)
    images = candidate.fixed, candidate.moving
    if alignment.metrics.agreeing_share < MIN_TRACKABLE_FRACTION:
        quadratic, _ = refine_coarse_to_fine(*images, candidate.quadratic, prune=False)
    elif candidate is not alignment.candidate:
        quadratic = refine_with_optical_flow(*images, candidate.quadratic)
    else:
        return alignment
    return _validate_candidate(replace(candidate, quadratic=quadratic), None, config)


def _match_candidate(candidate: Candidate) -> _MatchedCandidate:
    quadratic, significance = refine_coarse_to_fine(
        candidate.fixed,
        candidate.moving,
        candidate.quadratic,
        prune=candidate.support is Support.CHANCE,
    )
    return _MatchedCandidate(replace(candidate, quadratic=quadratic), significance)


def _is_duplicate(candidate: Candidate, other: Candidate) -> bool:
    if candidate.fixed is not other.fixed or candidate.moving is not other.moving:
        return False
    points = sample_overlap_points(other.fixed, other.moving, other.quadratic)
    distances = np.linalg.norm(candidate.quadratic(points) - other.quadratic(points), axis=1)
    return bool(distances.mean() < MAX_DUPLICATE_DISTANCE_PX)


def _search_neighborhood(matched: _MatchedCandidate) -> _MatchedCandidate:
    """Return the most significant transform with a similar scale and angle.

    A transform that is correct in one part alone can be significant. The correct one is then a
    higher peak nearby, which only a search that is centered on it is certain to include.
    """
    candidate = matched.candidate
    points = sample_overlap_points(candidate.fixed, candidate.moving, candidate.quadratic)
    scale, angle = candidate.quadratic.compute_scale_and_angle(points.mean(axis=0))
    for neighbor in generate_neighboring_candidates(candidate, scale, angle):
        rival = _match_candidate(replace(candidate, quadratic=neighbor.quadratic))
        return max(matched, rival, key=lambda x: x.significance)
    return matched


def _align_with_block_matching(matched: _MatchedCandidate, config: RegistrationConfig) -> Alignment:
    candidate = equalize_resolution(matched.candidate)
    if candidate is not matched.candidate:
        quadratic, _ = refine_with_block_matching(
            candidate.fixed, candidate.moving, candidate.quadratic, FINE_LEVEL
        )
        candidate = replace(candidate, quadratic=quadratic)
    return _validate_candidate(candidate, matched.significance, config)


def _validate_candidate(
    candidate: Candidate, significance: float | None, config: RegistrationConfig
) -> Alignment:
    fixed, moving = candidate.fixed, candidate.moving
    quadratic = limit_extrapolation(fixed, moving, candidate.quadratic)
    working = make_working_transform(fixed, moving, quadratic)
    metrics = replace(compute_alignment_metrics(fixed, moving, working), significance=significance)
    reason = metrics.get_rejection_reason(config, candidate.search_count, candidate.support)
    # Glare resembles vessels in an inverted image, and a grid's correlation peak can agree well.
    is_ordinary = significance is None and not (fixed.is_inverted or moving.is_inverted)
    if not (
        reason or (is_ordinary and metrics.vessel_agreement > config.high_confidence_agreement)
    ):
        metrics = replace(metrics, **compare_curves(fixed, moving, working)._asdict())
        reason = metrics.get_rejection_reason(config, candidate.search_count, candidate.support)
    return Alignment(candidate, quadratic, working, metrics, reason)


def _is_significant(
    candidate: Candidate, significance: float | None, config: RegistrationConfig
) -> bool:
    return (significance or 0) >= compute_min_significance(config, candidate.search_count)


def _has_high_agreement(alignment: Alignment, config: RegistrationConfig) -> bool:
    """Test for an agreement so far above chance that the significance need not be measured."""
    metrics = alignment.metrics
    threshold = config.high_confidence_agreement
    if alignment.candidate.support is Support.STRONG and not metrics.is_near_identity:
        threshold = config.supported_high_confidence_agreement
    return metrics.vessel_agreement > threshold and not alignment.rejection_reason


def _has_high_significance(alignment: Alignment, config: RegistrationConfig) -> bool:
    metrics = alignment.metrics
    return _has_high_agreement(alignment, config) or (
        (metrics.significance or 0) >= config.high_confidence_significance
        and not (metrics.is_near_identity or alignment.rejection_reason)
    )


def _score_alignment(alignment: Alignment) -> tuple[bool, bool, float]:
    """Rank by validity, then by motion: a near-identity transform may fit static artifacts."""
    metrics, is_valid = alignment.metrics, alignment.rejection_reason is None
    return is_valid, is_valid and not metrics.is_near_identity, metrics.significance or 0


def _explain_mismatch(fixed: PreprocessedImage, moving: PreprocessedImage) -> str:
    images = {"fixed": fixed, "moving": moving}
    roles = [
        role
        for role, image in images.items()
        if max(image.green.shape) < MAX_JUDGED_ELONGATION * min(image.green.shape)
        and not has_retinal_appearance(image)
    ]
    if len(roles) == len(images):
        return "neither picture looks like a retina"
    if roles:
        return f"the {roles[0]} image shows no vessels that can be followed"
    return "these may be different eyes, mirrored, too blurred, or overlap too little"


def _get_empty_evidence() -> Metrics:
    return {"verified": False, "matches": 0, **AlignmentMetrics().to_dict()}
