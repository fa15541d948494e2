"""Selecting the reference image of an eye that has none yet."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import cv2
import numpy as np

from common.errors import RegistrationError
from common.preprocessing.image import PreprocessedImage
from common.preprocessing.morphology import erode_mask
from common.registration.registrar import Registrar
from common.registration.result import RegisteredPair

if TYPE_CHECKING:
    from common.jobs.series_registration import SeriesRegistration

ISO_DATE_LENGTH = len("2024-01-31")
# These limits keep the number of registrations linear in the number of visits.
MAX_CANDIDATES = 8
MAX_OVERLAP_COMPARISONS = 12
VESSEL_SIGMAS_PX = (1.5, 4)  # The band of vessel widths, at the working size.
MIN_RELATIVE_SHARPNESS = 0.5  # Of the eye's sharpest image.

Match = tuple[int, RegisteredPair]  # A visit's index, and its registration to the reference.


def select_reference(series: SeriesRegistration) -> tuple[int, Match | None] | None:
    """Return the reference's index and any match found for it, or None if no image is readable.

    The reference is the earliest visit that matches another. If none does, it is the earliest that
    is not much more blurred than the rest.
    """
    unmatched_indices: list[int] = []
    sharpness: dict[int, float] = {}
    for candidate in _iterate_candidates(series):
        with series.record_failures(candidate):
            image = series.get_image(candidate)
            unmatched_indices.append(candidate)
            for index in series.list_pending_indices():
                if index not in unmatched_indices:
                    with series.record_failures(index):
                        return candidate, (index, series.register(candidate, image, index))
            sharpness[candidate] = _compute_sharpness(image)
        if len(sharpness) == MAX_CANDIDATES:
            break
    threshold = MIN_RELATIVE_SHARPNESS * max(sharpness.values(), default=0)
    return next(((index, None) for index, value in sharpness.items() if value >= threshold), None)


def remove_refinement(registrar: Registrar) -> Registrar:
    """Return the cheapest registrar that still decides whether a pair matches."""
    if registrar.preset.pipeline.aligns_globally:
        return replace(registrar, run=None, load_network=None)
    return registrar


def _iterate_candidates(series: SeriesRegistration) -> Iterator[int]:
    """Yield the visits by date, and those of one date by their overlap with the other visits."""
    visits = series.task.visits
    # Landmarks relate a visit to the reference, so a visit that has them is not the reference.
    pending_indices = [i for i in series.list_pending_indices() if not visits[i].landmarks]
    for _, group in groupby(
        pending_indices or series.list_pending_indices(),
        lambda index: visits[index].date[:ISO_DATE_LENGTH] or index,
    ):
        indices = list(group)
        if len(indices) > 1 and len(visits) > 2:
            overlaps = {index: _compute_total_overlap(series, index) for index in indices}
            indices.sort(key=lambda index: -overlaps[index])
        yield from (index for index in indices if index not in series.records)


def _compute_total_overlap(series: SeriesRegistration, candidate: int) -> float:
    """Sum the overlaps of `candidate` with the other visits, by the global alignment alone."""
    registrar = remove_refinement(series.registrar)
    others = [index for index in series.list_pending_indices() if index != candidate]
    total = 0.0
    with series.record_failures(candidate):
        image = series.get_image(candidate)
        for index in others[:MAX_OVERLAP_COMPARISONS]:
            with series.record_failures(index), suppress(RegistrationError):
                pair = registrar.register(image, series.get_image(index))
                total += pair.result.quality["overlap_share"]
    return total


def _compute_sharpness(image: PreprocessedImage) -> float:
    """Return the mean contrast at the scale of vessels, inside the field of view."""
    fine, coarse = (cv2.GaussianBlur(image.green, (0, 0), sigma) for sigma in VESSEL_SIGMAS_PX)
    inside = erode_mask((image.mask == 1).view(np.uint8), round(4 * VESSEL_SIGMAS_PX[1])) > 0
    return float(np.abs(fine - coarse)[inside].mean()) if inside.any() else 0.0
