"""Coarse-to-fine refinement of a global alignment by the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry.coordinates import CELL_SIZE
from common.geometry.transform import Transform
from common.models.network import Network
from common.preprocessing.arithmetic import compute_magnitude
from common.preprocessing.contrast import compute_masked_blur, convert_to_uint8
from common.preprocessing.optic_disc import OpticDisc
from common.preprocessing.pyramid import Pyramid
from common.preprocessing.resizing import downsample
from common.registration.cell_field import (
    apply_field,
    compose_fields,
    smooth_near_folds,
)
from common.registration.changed_regions import detect_changed_borders
from common.registration.evidence import Evidence, compute_evidence, regularize_field
from common.registration.global_alignment import Alignment
from common.registration.network_pass import (
    UpdatePredictor,
    build_input_pyramid,
    compute_overlap,
    convert_to_pixel_box,
    find_context_box,
    resample_aligned_pair,
)
from common.registration.rigid_disc import detect_shared_disc, make_disc_rigid
from common.registration.static_artifacts import detect_static_artifacts
from common.threads import start_in_background
from common.types import Array


class PyramidLevel(NamedTuple):
    """A resolution at which the network iterates until no update exceeds `tolerance_px`."""

    downsample_factor: int
    max_iterations: int
    tolerance_px: float
    smoothing_sigma: float  # cells


# An enlarged pair starts here, to restore the range of motion that the enlargement takes.
ENLARGED_LEVEL = PyramidLevel(8, 4, 4.0, 0.8)
COARSE_LEVEL = PyramidLevel(4, 6, 1.5, 0.8)
MIDDLE_LEVEL = PyramidLevel(2, 4, 1.3, 0.8)  # the first that aligns vessels well enough to compare
FINE_LEVEL = PyramidLevel(1, 3, 1.2, 0.3)
MIN_ENLARGED_RATIO = 1.5  # of the working width
# The networks are trained to be conservative, and predict less than the whole displacement.
UPDATE_GAIN = 1.25
FLOW_DOWNSAMPLE_FACTOR = 2


@dataclass(frozen=True, eq=False)
class Refinement:
    """A refined alignment. Lengths are in working px.

    Attributes:
        working: Maps between the working images.
        motion: Each cell's displacement from the global alignment.
        residual_motion: The motion that the vessels show, but that `working` does not follow.
        evidence: The agreement of the images when all of their motion is followed.
        disc: The optic disc, if one was found and moved as one piece.
    """

    working: Transform
    motion: Array
    residual_motion: Array
    evidence: Evidence
    disc: OpticDisc | None


def refine_alignment(
    alignment: Alignment, inputs: Sequence[Array], network: Network, *, preserve_disc: bool = True
) -> Refinement:
    """Refine `alignment` with the network, as far as the vessels of both images support it.

    With `preserve_disc`, the optic disc moves as one piece.
    """
    fixed, moving = alignment.fixed, alignment.moving
    artifact_mask = detect_static_artifacts(fixed, moving, alignment.working)
    refiner = _Refiner(
        alignment, list(map(build_input_pyramid, inputs)), UpdatePredictor(network), artifact_mask
    )
    field = np.zeros((*alignment.working.grid.cells, 2), np.float32)
    if np.sqrt(fixed.green.size) > MIN_ENLARGED_RATIO * fixed.working_width:
        field = refiner.iterate_network(ENLARGED_LEVEL, field)
    field = refiner.iterate_network(COARSE_LEVEL, field)
    field = refiner.iterate_network(MIDDLE_LEVEL, field)
    working = apply_field(alignment, field)
    with start_in_background(
        lambda: detect_shared_disc(fixed, moving, working) if preserve_disc else None
    ) as get_disc:
        field, evidence = refiner.regularize_by_evidence(field, working)
        field = refiner.iterate_network(FINE_LEVEL, field, evidence)
        field, evidence = refiner.regularize_by_evidence(field, apply_field(alignment, field))
        disc = get_disc()
    applied = smooth_near_folds(make_disc_rigid(field, disc, evidence)) if disc else field
    motion, residual_motion = compute_magnitude(applied), compute_magnitude(field - applied)
    return Refinement(apply_field(alignment, applied), motion, residual_motion, evidence, disc)


def measure_residual_motion(alignment: Alignment) -> Refinement:
    """Return `alignment` unchanged, with the local motion that optical flow finds on top of it."""
    images, working = (alignment.fixed, alignment.moving), alignment.working
    overlap = compute_overlap(alignment, working, FLOW_DOWNSAMPLE_FACTOR)
    inputs = [image.normalized_pyramid for image in images]
    fixed, moved = resample_aligned_pair(inputs, working, overlap, FLOW_DOWNSAMPLE_FACTOR)
    optical_flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    optical_flow.setFinestScale(0)
    flow = optical_flow.calc(convert_to_uint8(fixed), convert_to_uint8(moved), None)
    field = FLOW_DOWNSAMPLE_FACTOR * downsample(flow, CELL_SIZE // FLOW_DOWNSAMPLE_FACTOR)
    evidence = compute_evidence(*images, apply_field(alignment, field))
    residual_motion = compute_magnitude(regularize_field(field, evidence))
    return Refinement(working, np.zeros_like(residual_motion), residual_motion, evidence, None)


@dataclass(frozen=True, eq=False)
class _Refiner:
    """The steps that change a field on top of `alignment`."""

    alignment: Alignment
    inputs: Sequence[Pyramid]
    predictor: UpdatePredictor
    artifact_mask: Array

    def iterate_network(
        self, level: PyramidLevel, field: Array, evidence: Evidence | None = None
    ) -> Array:
        """Return `field` after the network's updates at `level`, until every cell has converged."""
        active_cells = np.ones(field.shape[:2], bool)
        for _ in range(level.max_iterations):
            working = apply_field(self.alignment, field)
            overlap = compute_overlap(self.alignment, working, level.downsample_factor)
            weight = downsample(overlap, len(overlap) // len(field))
            active_cells &= weight > 0
            if not active_cells.any():
                break
            update = self._predict_update(level, working, overlap, active_cells)
            update = cv2.merge(
                [compute_masked_blur(x, weight, level.smoothing_sigma) for x in cv2.split(update)]
            )
            # Attenuate the update outside the overlap, where there is no data.
            update *= np.minimum(4 * cv2.GaussianBlur(weight, None, 2), 1)[..., None]
            field = smooth_near_folds(compose_fields(field, update))
            # Without evidence the updates never converge, and are discarded anyway.
            relevance = evidence.confidence if evidence else weight
            active_cells = compute_magnitude(update) * relevance > level.tolerance_px
            if not active_cells.any():
                break
        return field

    def regularize_by_evidence(self, field: Array, working: Transform) -> tuple[Array, Evidence]:
        """Return the part of `field` that the vessels support under its transform, `working`."""
        images = self.alignment.fixed, self.alignment.moving
        evidence = compute_evidence(*images, working, self._detect_exclusions(working))
        return smooth_near_folds(regularize_field(field, evidence)), evidence

    def _predict_update(
        self, level: PyramidLevel, working: Transform, overlap: Array, active_cells: Array
    ) -> Array:
        factor = level.downsample_factor
        # Only a coarse level has the range to shrink a grown lesion to its earlier size.
        excluded_mask = self._detect_exclusions(working) if factor > 1 else self.artifact_mask
        weight = overlap * cv2.resize((~excluded_mask).astype(np.float32), overlap.shape[::-1])
        cells = find_context_box(active_cells, factor)
        box = convert_to_pixel_box(cells, factor)
        images = resample_aligned_pair(self.inputs, working, weight, factor, box)
        update = np.zeros((*active_cells.shape, 2), np.float32)
        update[cells] = self.predictor(*images, factor)
        return UPDATE_GAIN * update

    def _detect_exclusions(self, working: Transform) -> Array:
        images = self.alignment.fixed, self.alignment.moving
        return self.artifact_mask | detect_changed_borders(*images, working)
