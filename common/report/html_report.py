"""`report.html`, a static page that shows the images in the result directories beside it."""

import html
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

from common.report import change_map, overlay
from common.report.metric_descriptions import describe_metrics
from common.report.result_files import OVERLAY_FILENAME

FIXED_PREVIEW_FILENAME = "preview-fixed.jpg"
MOVED_PREVIEW_FILENAME = "preview-moved.jpg"
MOVING_PREVIEW_FILENAME = "preview-moving.jpg"  # The moving image as taken, for clicking landmarks.
CHANGE_MAP_FILENAME = "change.png"
IMAGE_FILENAMES = {
    "fixed": FIXED_PREVIEW_FILENAME,
    "moved": MOVED_PREVIEW_FILENAME,
    "moving": MOVING_PREVIEW_FILENAME,
    "change": CHANGE_MAP_FILENAME,
    "overlay": OVERLAY_FILENAME,
}
STATUSES = ("error", "refused", "unverified", "registered")  # Sorted by review priority.
ASSETS_DIRECTORY = Path(__file__).parent / "assets"
# The files of `assets/scripts`, in the order in which they run. They share one scope.
SCRIPT_NAMES = (
    *("dom", "csv", "data", "storage", "review", "list", "images", "pane", "views", "viewer"),
    *("timeline", "landmarks", "details", "keys", "main"),
)


@dataclass(frozen=True)
class ReportItem:
    """One row of the report. No attribute may hold a path outside the output directory.

    Attributes:
        labels: `pair`, or a visit's `eye`, `image` and `date`.
        directory: The row's `folder`, from which its images load. It is never displayed, because a
            visit's is named after its file.
        filenames: The files in `directory` that belong to this row.
        layout: The `fixed_size` and `moving_size` in source px, and `get_overlay_layout`'s keys.
        pictures: The relative paths of a study's `outlines`, `areas` and `growth`.
        table_line: The row's line in the input table, or None without a table.
        mm_per_px: The width of a pixel of the fixed image, for the scale bar.
        link: Identifies the row in URLs, file names and storage keys. None uses `directory`.
        images_hash: Identifies the input images, to which clicked landmarks belong.
        result_id: Identifies the result, to which a verdict belongs.
    """

    labels: Mapping[str, str]
    status: str
    reason: str
    metrics: Mapping[str, Any]
    directory: str
    filenames: Sequence[str]
    layout: Mapping[str, Any] = field(default_factory=dict)
    pictures: Mapping[str, str] | None = None
    is_reference: bool = False
    table_line: int | None = None
    mm_per_px: float | None = None
    link: str | None = None
    images_hash: str = ""
    result_id: str = ""

    def get_sort_key(self) -> tuple[int, float, float]:
        """Return a key that sorts failures first, then the least certain registrations."""
        error, agreement = map(self.metrics.get, ("estimated_error_px", "vessel_agreement"))
        if self.status != "registered":
            return STATUSES.index(self.status), 0, 0
        return len(STATUSES), -(error or 0), math.inf if agreement is None else agreement


def write_html_report(path: Path, title: str, items: Sequence[ReportItem]) -> None:
    """Write the page. For a series, each eye's `items` must be in chronological order."""
    serialized_items = [_serialize_item(item) for item in items]
    data = {
        "items": serialized_items,
        "order": sorted(range(len(items)), key=lambda index: items[index].get_sort_key()),
        "statuses": STATUSES,
        "metrics": describe_metrics(name for item in serialized_items for name in item["metrics"]),
        "filenames": IMAGE_FILENAMES,
        "caption_height": overlay.CAPTION_HEIGHT,
        "legends": _describe_legends(),
    }
    page = Template(_read_asset("report.html")).substitute(
        title=html.escape(title),
        # Escaping `<` prevents a name in the data from closing the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style=_read_asset("report.css"),
        script="\n".join(_read_asset(f"scripts/{name}.js") for name in SCRIPT_NAMES),
    )
    path.write_text(page, encoding="utf-8")


def _read_asset(name: str) -> str:
    return (ASSETS_DIRECTORY / name).read_text(encoding="utf-8")


def _describe_legends() -> dict[str, Any]:
    return {
        "error_colors": overlay.sample_error_colors(),
        "area_change_colors": overlay.AREA_CHANGE_COLORS,
        "area_change_range": overlay.AREA_CHANGE_RANGE,
        "disc_color": overlay.DISC_OUTLINE_COLOR,
        "change_colors": change_map.CHANGE_COLORS,
        "change_range": change_map.SATURATION_FRACTION,
    }


def _serialize_item(item: ReportItem) -> dict[str, Any]:
    content = {name: value for name, value in vars(item).items() if value is not None}
    labels, filenames = content.pop("labels"), content.pop("filenames")
    content["files"] = [kind for kind, name in IMAGE_FILENAMES.items() if name in filenames]
    # JSON has no NaN or infinity, and one of them would prevent the whole page from loading.
    content["metrics"] = {
        name: value
        for name, value in item.metrics.items()
        if value not in (None, "") and (not isinstance(value, float) or math.isfinite(value))
    }
    return {**labels, **content}
