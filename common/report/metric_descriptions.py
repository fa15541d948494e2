"""The label, unit and one-line explanation with which the report shows each metric."""

from collections.abc import Iterable
from typing import NamedTuple


class MetricDescription(NamedTuple):
    """The unit `%` marks a fraction that is shown as a percentage."""

    label: str
    unit: str
    explanation: str


# In the order of display.
METRIC_DESCRIPTIONS = {
    "estimated_error_px": MetricDescription(
        "Estimated error", "px", "The mean expected misalignment, in the fixed image's pixels."
    ),
    "verified": MetricDescription("Verified", "", "Whether the vessels confirmed the alignment."),
    "measurement": MetricDescription("Measurement", "", "What became of this visit's mask."),
    "via": MetricDescription("Via", "", "The visit through which this one reached the reference."),
    "vessel_agreement": MetricDescription(
        "Vessel agreement", "", "The vessels' correlation: 1 if identical, near 0 for two eyes."
    ),
    "agreeing_share": MetricDescription(
        "Agreeing area", "%", "The part of the overlap in which the vessels agree."
    ),
    "overlap_share": MetricDescription(
        "Overlap", "%", "The part of the smaller field of view that both images show."
    ),
    "significance": MetricDescription(
        "Significance", "", "How many standard deviations the agreement lies above chance."
    ),
    "max_area_change": MetricDescription(
        "Largest area change", "×", "The most that the network enlarged or shrank any region."
    ),
    "distance_from_global_px": MetricDescription(
        "Distance from global fit", "px", "How far the network's result is from the global fit."
    ),
    "folded": MetricDescription(
        "Folded", "%", "The part of the frame that the transform turns over. It should be 0."
    ),
    "initialization": MetricDescription(
        "Initialization", "", "What found the first alignment, before any refinement."
    ),
    "matches": MetricDescription(
        "Matches", "", "The number of matched features that support the alignment."
    ),
    "no_change_map": MetricDescription("No change map", "", "Why this visit has no change map."),
    "mm_per_px": MetricDescription("Pixel size", "mm", "The side of a pixel of the fixed image."),
    "mm_per_px_x": MetricDescription(
        "Pixel width", "mm", "The fixed image's pixels aren't square."
    ),
    "mm_per_px_y": MetricDescription(
        "Pixel height", "mm", "The fixed image's pixels aren't square."
    ),
}


def describe_metrics(names: Iterable[str]) -> dict[str, MetricDescription]:
    """Return the descriptions of `names`, in the order of display. An unknown name comes last."""
    unique_names = dict.fromkeys(names)
    known = {name: value for name, value in METRIC_DESCRIPTIONS.items() if name in unique_names}
    return known | {
        name: MetricDescription(name.replace("_", " "), "", "")
        for name in unique_names
        if name not in known
    }
