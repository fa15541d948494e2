"""The rows of `areas.csv` and `growth.csv`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, linear_regression
from typing import NamedTuple

import numpy as np

from common.types import Array

DAYS_PER_YEAR = 365.25
SIGNIFICANT_DIGITS = 6


class AreaRow(NamedTuple):
    """One label of one mask. None is written as an empty cell."""

    eye: str
    date: str
    days: int
    folder: str
    label: str
    area_px: float
    area_mm2: float | None
    lesion_count: int
    new_count: int | None
    resolved_count: int | None
    outside_overlap_fraction: float


class GrowthRow(NamedTuple):
    """One label of one eye. The slopes are None for a single date."""

    eye: str
    label: str
    visit_count: int
    years: float
    growth_mm2_per_year: float | None
    sqrt_growth_mm_per_year: float | None
    growth_px_per_year: float | None


class AreaSeries(NamedTuple):
    """The mean area on each date of one eye and label. `years` count from the first of them."""

    eye: str
    label: str
    years: Array
    areas_px: Array
    areas_mm2: Array | None


def collect_area_series(rows: Iterable[AreaRow]) -> list[AreaSeries]:
    groups: dict[tuple[str, str], dict[int, list[AreaRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row.eye, row.label][row.days].append(row)
    series = []
    for (eye, label), rows_by_day in groups.items():
        days = sorted(rows_by_day)
        areas_px, areas_mm2 = (
            [_compute_mean([getattr(row, column) for row in rows_by_day[day]]) for day in days]
            for column in ("area_px", "area_mm2")
        )
        years = (np.array(days) - days[0]) / DAYS_PER_YEAR
        calibrated_areas = None if None in areas_mm2 else np.array(areas_mm2)
        series.append(AreaSeries(eye, label, years, np.array(areas_px), calibrated_areas))
    return series


def compute_growth(series: AreaSeries) -> GrowthRow:
    """Fit least-squares slopes to the area and to its square root."""
    years, areas_mm2 = series.years, series.areas_mm2
    return GrowthRow(
        series.eye,
        series.label,
        len(years),
        round(float(years[-1]), 4),
        compute_slope(years, areas_mm2),
        compute_slope(years, None if areas_mm2 is None else np.sqrt(areas_mm2)),
        compute_slope(years, series.areas_px),
    )


def compute_slope(years: Array, values: Array | None) -> float | None:
    if values is None or len(years) < 2:
        return None
    return round_significant(linear_regression(years.tolist(), values.tolist()).slope)


def round_significant(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")


def _compute_mean(values: Sequence[float]) -> float | None:
    return None if None in values else fmean(values)
