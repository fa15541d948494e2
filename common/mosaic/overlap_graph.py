"""The graph of overlapping views, built without registering every pair."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from common.errors import RegistrationError
from common.geometry.grid import ControlPointGrid, compute_grid_shape, compute_node_positions
from common.geometry.transform import Transform
from common.mosaic.bundle_adjustment import (
    POINT_SPACING,
    PairCorrespondences,
    fit_quadratic_transforms,
)
from common.preprocessing.features import match_mutual_nearest
from common.preprocessing.image import PreprocessedImage
from common.registration.initializers.features import generate_ransac_models
from common.types import Array

MIN_OVERLAP = 0.1  # of a view: a pair with a smaller predicted overlap is not registered
EDGES_PER_VIEW = 2  # more are added only for overlaps that no third view constrains
PROBE_SPACING = 24  # working px between the points at which overlaps are predicted
# A fraction of a view. A smaller unconstrained overlap is determined by its surroundings.
UNCONSTRAINED_FRACTION = 0.02

Register = Callable[[PreprocessedImage, PreprocessedImage], Transform]


class ModalityError(RegistrationError):
    """Two views are aligned, but their brightness cannot be blended."""


@dataclass(frozen=True)
class OverlapGraph:
    """The largest connected component of the views. All integers are view indices."""

    members: list[int]
    central: int
    edges: list[PairCorrespondences]
    left_out: dict[int, str]


def build_overlap_graph(views: Sequence[PreprocessedImage], register: Register) -> OverlapGraph:
    """Build a spanning tree from the best-matching pairs, then close the loops that it predicts.

    Raises `RegistrationError` when no two views can be registered.
    """
    mismatches: dict[tuple[int, int], str] = {}

    def register_and_record(fixed: PreprocessedImage, moving: PreprocessedImage) -> Transform:
        try:
            return register(fixed, moving)
        except ModalityError as error:
            first, second = views.index(fixed), views.index(moving)
            mismatches[first, second] = mismatches[second, first] = error.reason
            raise

    components, edges = _build_spanning_forest(views, register_and_record)
    largest = max(components, key=len)
    members = sorted(largest)
    left_out = {
        view_index: views[view_index].content.get_rejection_reason("it")
        or _get_exclusion_reason(len(component))
        for view_index, component in enumerate(components)
        if view_index not in members
    }
    for (view_index, member), reason in mismatches.items():
        if view_index in left_out and member in members:
            left_out[view_index] = f"it matches, but can't be blended because {reason}"
    if len(members) == 1 and mismatches:
        raise RegistrationError(
            f"the views can't be blended because {next(iter(mismatches.values()))}"
        )
    if len(members) == 1:
        for view in views:
            if rejection_reason := view.content.get_rejection_reason("a view"):
                raise RegistrationError(rejection_reason)
        raise RegistrationError(
            "no two of the views match: they may show different eyes, overlap by less than "
            f"{MIN_OVERLAP:.0%}, or be too blurred"
        )
    edges = [edge for edge in edges if edge.views[0] in members]
    shapes = {view_index: views[view_index].working_field_of_view.shape for view_index in members}
    layout = fit_quadratic_transforms(shapes, edges, members[0])
    centers = np.array([layout[view_index].targets.mean(axis=(0, 1)) for view_index in members])
    central = members[int(((centers[:, None] - centers) ** 2).sum(axis=(1, 2)).argmin())]
    edges += _close_loops(views, fit_quadratic_transforms(shapes, edges, central), edges, register)
    return OverlapGraph(members, central, edges, left_out)


def _build_spanning_forest(
    views: Sequence[PreprocessedImage], register: Register
) -> tuple[list[set[int]], list[PairCorrespondences]]:
    """Return each view's component, and the edges of a spanning forest (Kruskal's algorithm)."""
    components = [{view_index} for view_index in range(len(views))]
    edges = []
    pairs = combinations(range(len(views)), 2)
    for first, second in sorted(
        pairs, key=lambda pair: -_count_inliers(*(views[view_index] for view_index in pair))
    ):
        if second not in components[first] and (
            edge := _find_correspondences(views, first, second, register)
        ):
            edges.append(edge)
            merged = components[first] | components[second]
            components = [
                merged if view_index in merged else component
                for view_index, component in enumerate(components)
            ]
    return components, edges


def _count_inliers(first: PreprocessedImage, second: PreprocessedImage) -> int:
    """Count the RANSAC inliers among corner matches. The count only orders the pairs."""
    matches = match_mutual_nearest(first.corner_features, second.corner_features)
    return max(
        (
            inlier_count
            for _, inlier_count in generate_ransac_models(*matches, 1, first.working_width / 2)
        ),
        default=0,
    )


def _close_loops(
    views: Sequence[PreprocessedImage],
    layout: Mapping[int, ControlPointGrid],
    tree: Sequence[PairCorrespondences],
    register: Register,
) -> list[PairCorrespondences]:
    """Return edges for the overlaps that `tree` does not constrain, then the largest others."""
    visibility = {}
    for first, mesh in layout.items():
        probes = mesh(_sample_retina_points(views[first], PROBE_SPACING))
        for second, other in layout.items():
            visibility[first, second] = views[second].is_on_retina(other.invert_points(probes))
    connected_pairs = {frozenset(edge.views) for edge in tree}
    pending_pairs = [
        pair
        for pair in combinations(layout, 2)
        if frozenset(pair) not in connected_pairs
        and max(visibility[pair].mean(), visibility[pair[::-1]].mean()) >= MIN_OVERLAP
    ]

    def compute_priority(pair: tuple[int, int]) -> tuple[float, float]:
        unconstrained = visibility[pair].copy()
        for third in layout:
            if all(frozenset((view_index, third)) in connected_pairs for view_index in pair):
                unconstrained &= ~visibility[pair[0], third]
        return max(unconstrained.mean() - UNCONSTRAINED_FRACTION, 0), visibility[pair].mean()

    edges = []
    while pending_pairs:
        pair = max(pending_pairs, key=compute_priority)
        if not compute_priority(pair)[0] and len(connected_pairs) >= EDGES_PER_VIEW * len(layout):
            break
        pending_pairs.remove(pair)
        if edge := _find_correspondences(views, *pair, register):
            edges.append(edge)
            connected_pairs.add(frozenset(pair))
    return edges


def _find_correspondences(
    views: Sequence[PreprocessedImage], first: int, second: int, register: Register
) -> PairCorrespondences | None:
    """Return correspondences throughout a pair's overlap, or None if registration fails."""
    fixed, moving = views[first], views[second]
    try:
        transform = register(fixed, moving)
    except RegistrationError:
        return None
    points = _sample_retina_points(fixed, POINT_SPACING)
    moving_points = moving.to_working(transform.inverse().map_points(fixed.to_source(points)))
    in_overlap = moving.is_on_retina(moving_points)
    return PairCorrespondences((first, second), (points[in_overlap], moving_points[in_overlap]))


def _sample_retina_points(view: PreprocessedImage, spacing: int) -> Array:
    shape = view.working_field_of_view.shape
    points = compute_node_positions(shape, compute_grid_shape(shape, spacing)).reshape(-1, 2)
    return points[view.is_on_retina(points)]


def _get_exclusion_reason(component_size: int) -> str:
    if component_size > 1:
        return (
            f"it is in a separate group of {component_size} views that doesn't match the mosaic's"
        )
    return "it matches no other view: it may show another eye, overlap too little, or be blurred"
