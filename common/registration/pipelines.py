"""The two implementations of `Pipeline`: refining a global alignment, and one published pass."""

from dataclasses import dataclass, replace

import numpy as np

from common.errors import InputError, RegistrationError
from common.geometry.coordinates import CELL_SIZE
from common.geometry.grid import ControlPointGrid, compute_node_positions
from common.geometry.transform import Transform
from common.io.landmarks import Landmarks
from common.models.network import Network, predict_field
from common.models.pipeline import ComputeMap
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.polarity import normalize_vessel_polarity
from common.registration.config import DEFAULT_CONFIG, RegistrationConfig
from common.registration.global_alignment import estimate_global_alignment
from common.registration.landmark_alignment import align_from_landmarks
from common.registration.network_pass import (
    build_input_pyramid,
    compute_overlap,
    resample_aligned_pair,
)
from common.registration.refinement import (
    measure_residual_motion,
    refine_alignment,
)
from common.registration.result import RegisteredPair, RegistrationResult
from common.registration.rigid_disc import compute_rigid_outline
from common.registration.uncertainty import estimate_error_map
from common.registration.zoom import zoom_to_vessel_caliber
from common.types import Array, Metrics

PROBE_GRID_SHAPE = (32, 32)  # cells at whose centers two transforms are compared


@dataclass(frozen=True)
class RefinementPipeline:
    """Global alignment and validation, then the network from coarse to fine."""

    config: RegistrationConfig = DEFAULT_CONFIG

    aligns_globally = True
    input_size = None
    field_stride = CELL_SIZE
    training_downsample_factors = (1, 1, 2, 4)  # half of the crops are at the finest level
    loss_border_width = 4  # px: the match of a pixel there may lie outside the crop

    @property
    def working_width(self) -> int:
        return self.config.working_width

    def get_input_mask(self, image: PreprocessedImage) -> Array:
        return image.mask

    def precompute_maps(self, image: PreprocessedImage, compute_input: ComputeMap) -> None:
        image = normalize_vessel_polarity(image)
        _ = image.corner_features, image.black_tophat, image.lesion_contrast
        image.get_or_compute(compute_input)

    def prepare_inputs(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_input: ComputeMap
    ) -> tuple[Array, Array]:
        alignment = zoom_to_vessel_caliber(estimate_global_alignment(fixed, moving, self.config))
        inputs = [
            build_input_pyramid(compute_input(image))
            for image in (alignment.fixed, alignment.moving)
        ]
        overlap = compute_overlap(alignment, alignment.working, 1)
        return resample_aligned_pair(inputs, alignment.working, overlap, 1)

    def prepare_training_pair(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_planes: ComputeMap
    ) -> tuple[Array, Array]:
        alignment = zoom_to_vessel_caliber(estimate_global_alignment(fixed, moving, self.config))
        moved = alignment.working.warp(compute_planes(alignment.moving))
        return compute_planes(alignment.fixed), moved

    def register(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        compute_input: ComputeMap,
        network: Network | None,
        preserve_disc: bool = True,
        landmarks: Landmarks | None = None,
    ) -> RegisteredPair:
        """Without `network`, return the global alignment alone."""
        alignment = (
            align_from_landmarks(fixed, moving, landmarks, self.config)
            if landmarks
            else estimate_global_alignment(fixed, moving, self.config)
        )
        if isinstance(alignment, RegisteredPair):
            return alignment
        alignment = zoom_to_vessel_caliber(alignment)
        fixed, moving = alignment.fixed, alignment.moving
        if network:
            inputs = [image.get_or_compute(compute_input) for image in (fixed, moving)]
            refinement = refine_alignment(alignment, inputs, network, preserve_disc=preserve_disc)
        else:
            refinement = measure_residual_motion(alignment)
        transform = alignment.to_source_transform(refinement.working)
        metrics = alignment.collect_metrics()
        _reject_folds(transform, metrics)
        error_map = estimate_error_map(fixed, refinement)
        disc_outline = refinement.disc and fixed.to_source(compute_rigid_outline(refinement.disc))
        result = RegistrationResult(moving.source, transform, metrics, error_map, disc_outline)
        return RegisteredPair(fixed, moving, result)

    predict = register


@dataclass(frozen=True)
class SinglePassPipeline:
    """One call of the network on both whole images, resized to `input_size`, as in the papers."""

    input_size: int
    config: RegistrationConfig = DEFAULT_CONFIG

    aligns_globally = False
    field_stride = 1
    training_downsample_factors = (1,)
    loss_border_width = 0

    @property
    def working_width(self) -> int:
        return self.config.working_width

    def get_input_mask(self, image: PreprocessedImage) -> Array:
        return image.field_of_view.resize((self.input_size, self.input_size)).make_mask()

    def precompute_maps(self, image: PreprocessedImage, compute_input: ComputeMap) -> None:
        image.get_or_compute(compute_input)

    def prepare_inputs(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_input: ComputeMap
    ) -> tuple[Array, Array]:
        return fixed.get_or_compute(compute_input), moving.get_or_compute(compute_input)

    def prepare_training_pair(
        self, fixed: PreprocessedImage, moving: PreprocessedImage, compute_planes: ComputeMap
    ) -> tuple[Array, Array]:
        return compute_planes(fixed), compute_planes(moving)

    def register(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        compute_input: ComputeMap,
        network: Network | None,
        preserve_disc: bool = True,
        landmarks: Landmarks | None = None,
    ) -> RegisteredPair:
        """Accept the network's field only if it agrees with a validated global alignment."""
        if landmarks:
            raise InputError("the paper preset has no global alignment, so it takes no landmarks")
        alignment = estimate_global_alignment(fixed, moving, self.config)
        result = self.predict(fixed, moving, compute_input, network).result
        transform, metrics = result.transform, alignment.collect_metrics()
        _reject_folds(transform, metrics)
        reference = alignment.to_source_transform(alignment.working)
        points = _sample_overlap_points(reference)
        distance = np.linalg.norm(transform.grid(points) - reference.grid(points), axis=1).mean()
        metrics["distance_from_global_px"] = round(float(distance), 2)
        if distance * moving.scale > self.config.max_distance_from_global * moving.working_width:
            raise RegistrationError(
                f"the field contradicts the global alignment, by {distance:.0f} px on average",
                metrics,
            )
        # A node for each of the network's pixels would make a file of several megabytes.
        compact = Transform.from_function(transform.fixed, transform.moving, transform.grid)
        _reject_folds(compact, metrics)
        return RegisteredPair(fixed, moving, replace(result, transform=compact, metrics=metrics))

    def predict(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        compute_input: ComputeMap,
        network: Network | None,
        preserve_disc: bool = True,
    ) -> RegisteredPair:
        """Return the network's field unvalidated, as the papers score it."""
        assert network
        field = predict_field(network, *self.prepare_inputs(fixed, moving, compute_input), 1)
        shape = (self.input_size, self.input_size)
        offsets = np.pad(field, [(1, 1), (1, 1), (0, 0)], "edge")
        grid = ControlPointGrid(shape, compute_node_positions(shape, shape) + offsets)
        transform = Transform(
            fixed.field_of_view.resize(shape), moving.field_of_view.resize(shape), grid
        ).resize(fixed.source.shape, moving.source.shape)
        return RegisteredPair(fixed, moving, RegistrationResult(moving.source, transform, {}))


def _reject_folds(transform: Transform, metrics: Metrics) -> None:
    if folded := transform.folded():
        raise RegistrationError(
            f"the field folds {folded:.2%} of the image over itself", metrics | {"folded": folded}
        )


def _sample_overlap_points(transform: Transform) -> Array:
    points = compute_node_positions(transform.fixed.shape, PROBE_GRID_SHAPE).reshape(-1, 2)
    inside = transform.fixed.contains(points) & transform.moving.contains(transform.grid(points))
    return points[inside]
