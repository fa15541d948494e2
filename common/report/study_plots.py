"""The pictures of `measure`. They name no eye, because they end up in papers and talks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from matplotlib import colormaps, dates, font_manager, rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from common.analysis.growth import DAYS_PER_YEAR, AreaRow, AreaSeries, compute_slope
from common.geometry.coordinates import rescale_points
from common.geometry.field_of_view import FieldOfView
from common.io.encoding import write_image
from common.types import Array

DPI = 120
OUTLINES_SIDE_PX, LEGEND_WIDTH_PX = 1000, 240
PANEL_SIZE_PX = (660, 480)
PANEL_AXES_BOX = (0.17, 0.13, 0.78, 0.77)  # left, bottom, width, height; automatic layout is slow
MAX_PANEL_COUNT, MAX_PANEL_COLUMNS = 6, 3
MAX_LEGEND_DATES = 24
MAX_LABEL_LENGTH = 20  # characters
LINE_STYLES: Sequence[Any] = ("solid", "dashed", "dotted", "dashdot")
BACKGROUND_LEVEL = 90  # the photograph's mean gray, against which every outline color is visible
MAX_BLACK_LEVEL = 15  # of the border around the field of view
SCALE_BAR_MAX_FRACTION = 0.2  # of the picture's width

Outlines = Mapping[date, Mapping[str, Sequence[Array]]]  # each mask's polygons, by date and label


def plot_outlines(
    path: Path,
    preview: Array,
    reference: FieldOfView,
    outlines: Outlines,
    mm_per_px: float | None,
) -> None:
    """Draw `outlines` on the reference's `preview`, with a color for each date."""
    labels = list(dict.fromkeys(label for by_label in outlines.values() for label in by_label))
    styles = {label: LINE_STYLES[index % len(LINE_STYLES)] for index, label in enumerate(labels)}
    colors = dict(
        zip(outlines, colormaps["turbo"](np.linspace(0.2, 0.85, len(outlines))), strict=True)
    )
    width = OUTLINES_SIDE_PX + LEGEND_WIDTH_PX
    figure = Figure((width / DPI, OUTLINES_SIDE_PX / DPI), DPI, facecolor="none")
    axes = figure.add_axes((0, 0, OUTLINES_SIDE_PX / width, 1))
    axes.set_axis_off()
    vertices = [reference.outline]
    for day, polygons_by_label in reversed(list(outlines.items())):  # The earliest is on top.
        for label, polygons in polygons_by_label.items():
            rings = shapely.get_rings(shapely.get_parts(np.concatenate(polygons)))
            lines = [shapely.get_coordinates(ring) for ring in rings]
            axes.add_collection(
                LineCollection(lines, colors=[colors[day]], linestyles=styles[label], linewidths=1),
                autolim=False,
            )
            vertices += lines
    lower, upper = np.vstack(vertices).min(axis=0), np.vstack(vertices).max(axis=0)
    side = 1.02 * (upper - lower).max()
    left, top = (lower + upper - side) / 2
    axes.set(xlim=(left, left + side), ylim=(top + side, top))
    _draw_scale_bar(axes, side * (mm_per_px or 1), "mm" if mm_per_px else "px")

    days = list(outlines)
    day_indices = np.linspace(0, len(days) - 1, min(len(days), MAX_LEGEND_DATES)).round()
    entries = [
        (Line2D([], [], color=colors[days[index]], linewidth=3), days[index].isoformat())
        for index in day_indices.astype(int)
    ]
    entries += [
        (Line2D([], [], color="white", linestyle=styles[label]), _format_label(label))
        for label in labels[: 2 * len(LINE_STYLES)]
    ]
    handles, texts = zip(*entries, strict=True)
    axes.legend(
        handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelcolor="white"
    )

    # Matplotlib resamples an image many times as slowly as OpenCV, so it draws only the lines.
    picture = _render_background(preview, preview.shape[1] / reference.shape[1], left, top, side)
    drawing = Image.fromarray(_render_figure(figure))
    picture.paste(drawing, mask=drawing)
    write_image(path, np.asarray(picture))


def _render_background(
    preview: Array, preview_scale: float, left: float, top: float, side: float
) -> Image.Image:
    """Return a square of the reference, given in its px, in gray and with room for the legend."""
    green = cv2.extractChannel(preview, 1) if preview.ndim == 3 else preview
    gain = BACKGROUND_LEVEL / max(1, cv2.mean(green, np.uint8(green > MAX_BLACK_LEVEL))[0])
    step = side / OUTLINES_SIDE_PX
    origin = rescale_points(np.array([left, top]) + step / 2, preview_scale)
    square = cv2.warpAffine(
        cv2.convertScaleAbs(green, alpha=gain),
        np.column_stack([np.eye(2) * step * preview_scale, origin]),
        (OUTLINES_SIDE_PX, OUTLINES_SIDE_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    return Image.fromarray(np.pad(square, [(0, 0), (0, LEGEND_WIDTH_PX)])).convert("RGB")


def plot_areas(path: Path, rows: Sequence[AreaRow], all_series: Sequence[AreaSeries]) -> None:
    """Plot one eye's areas against the date, with the fitted line, in a panel for each label."""
    shown_series = sorted(all_series, key=lambda series: -series.areas_px.max())[:MAX_PANEL_COUNT]
    figure, panels = _create_panels(len(shown_series), len(all_series))
    for axes, series in zip(panels, shown_series, strict=True):
        areas, unit = _get_areas(series)
        label_rows = [row for row in rows if row.label == series.label]
        days: Any = [date.fromisoformat(row.date[:10]) for row in label_rows]
        values = [row.area_px if row.area_mm2 is None else row.area_mm2 for row in label_rows]
        axes.plot(days, values, "o", clip_on=False, zorder=3)
        title = _format_label(series.label)
        if (slope := compute_slope(series.years, areas)) is not None:
            fit = areas.mean() + slope * (series.years[[0, -1]] - series.years.mean())
            axes.plot([days[0], days[-1]], fit, color="gray")
            title += f": {_format_slope(slope, unit)}"
        margin = timedelta(0.05 * DAYS_PER_YEAR * series.years[-1] + 3)
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.AutoDateFormatter(locator))
        axes.set(xlabel="Date", ylabel=f"Area ({unit})", ylim=(0, 1.15 * max(values) or 1))
        axes.set_xlim(days[0] - margin, days[-1] + margin)
        axes.set_title(title, y=1.02)
    write_image(path, _render_figure(figure)[..., :3])


def plot_cohort_growth(path: Path, all_series: Sequence[AreaSeries]) -> None:
    """Plot each eye's change in area since its first mask, in a panel for each label and unit."""
    groups = defaultdict(list)
    for series in all_series:
        groups[series.label, _get_areas(series)[1]].append(series)
    keys = sorted(groups, key=lambda key: -len(groups[key]))[:MAX_PANEL_COUNT]
    figure, panels = _create_panels(len(keys), len(groups))
    for axes, (label, unit) in zip(panels, keys, strict=True):
        curves = [(series.years, _get_areas(series)[0]) for series in groups[label, unit]]
        lines = [np.column_stack([years, areas - areas[0]]) for years, areas in curves]
        alpha = max(0.05, min(0.8, 4 / len(lines) ** 0.5))
        axes.add_collection(LineCollection(lines, alpha=alpha, linewidths=1))
        axes.plot(*np.vstack(lines).T, ".", alpha=alpha)
        median_slope = float(np.median([compute_slope(*curve) or 0 for curve in curves]))
        span = np.array([0, max(years[-1] for years, _ in curves)])
        legend_text = f"Median: {_format_slope(median_slope, unit)}"
        axes.plot(span, span * median_slope, "k--", label=legend_text)
        axes.legend(loc="upper left" if median_slope >= 0 else "lower left")
        axes.set(xlabel="Years since the first mask", ylabel=f"Change in area ({unit})")
        eye_count = f"{len(lines)} {'eye' if len(lines) == 1 else 'eyes'}"
        axes.set_title(f"{_format_label(label)}: {eye_count}", y=1.02)
    write_image(path, _render_figure(figure)[..., :3])


def _get_areas(series: AreaSeries) -> tuple[Array, str]:
    return (series.areas_px, "px") if series.areas_mm2 is None else (series.areas_mm2, "mm²")


def _format_slope(slope: float, unit: str) -> str:
    return f"{slope:+,.0f} {unit} a year" if abs(slope) >= 100 else f"{slope:+.3g} {unit} a year"


def _format_label(label: str) -> str:
    """Return a user's label as literal text that the font can show."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    text = "".join(
        character if font.get_char_index(ord(character)) else ascii(character)[1:-1]
        for character in label
    )
    text = text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"
    text = text.replace("$", r"\$") if rcParams["text.parse_math"] else text
    return f"Label {text}" if label.isdecimal() else text


def _draw_scale_bar(axes: Any, axes_width: float, unit: str) -> None:
    """Draw a bar of 1, 2 or 5 times a power of ten. `axes_width` is in `unit`."""
    max_length = SCALE_BAR_MAX_FRACTION * axes_width
    power = 10 ** np.floor(np.log10(max_length))
    length = max(step * power for step in (1, 2, 5) if step * power <= max_length)
    start, end = 0.03, 0.03 + length / axes_width
    style = {"color": "white", "transform": axes.transAxes}
    axes.plot([start, end], [0.03, 0.03], linewidth=4, solid_capstyle="butt", **style)
    axes.text((start + end) / 2, 0.04, f"{length:g} {unit}", ha="center", va="bottom", **style)


def _create_panels(panel_count: int, total_count: int) -> tuple[Figure, list[Any]]:
    """Return a figure and its axes. It states if they are fewer than `total_count`."""
    column_count = min(panel_count, MAX_PANEL_COLUMNS)
    grid_size = np.array([column_count, -(-panel_count // column_count)])
    figure = Figure(tuple(grid_size * PANEL_SIZE_PX / DPI), DPI, facecolor="white")
    panels = []
    for index in range(panel_count):
        row, column = divmod(index, column_count)
        box = np.reshape(PANEL_AXES_BOX, (2, 2)) + [[column, grid_size[1] - 1 - row], [0, 0]]
        axes = figure.add_axes(tuple((box / grid_size).ravel()))
        axes.locator_params(nbins=5)
        axes.grid(alpha=0.3)
        axes.xaxis.set_label_coords(0.5, -0.09)
        axes.yaxis.set_label_coords(-0.155, 0.5)
        axes.ticklabel_format(axis="y", scilimits=(-3, 5))
        panels.append(axes)
    if total_count > panel_count:
        figure.text(0.005, 0.995, f"{panel_count} of {total_count} panels", va="top")
    return figure, panels


def _render_figure(figure: Figure) -> Array:
    """Return RGBA pixels. Unlike `savefig`, this leaves no metadata to strip."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())
