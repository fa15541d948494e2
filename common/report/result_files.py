"""The files that `register` writes for a result or a refusal."""

from pathlib import Path
from typing import Any

from common.errors import RegistrationError
from common.filesystem import atomic_output_directory, write_json
from common.io.encoding import get_lossless_suffix, write_image
from common.io.pixel_size import PixelSize
from common.models.method import Method
from common.registration.result import RegisteredPair
from common.report.overlay import render_overlay
from common.report.result_record import RECORD_FILENAME, ResultRecord
from common.threads import start_in_background
from common.types import Array

TRANSFORM_FILENAME = "transform.npz"
OVERLAP_FILENAME, OVERLAY_FILENAME = "overlap.png", "overlay.png"
REGISTERED_FILENAMES = ("registered.png", "registered.tif")  # A result has one of them.
# The first file is moved into place last, so its presence marks a complete result.
RESULT_FILES = (
    RECORD_FILENAME,
    *REGISTERED_FILENAMES,
    OVERLAP_FILENAME,
    OVERLAY_FILENAME,
    TRANSFORM_FILENAME,
)


def get_result_metrics(pair: RegisteredPair) -> dict[str, Any]:
    """Return the metrics of `result.json`: the quality, and the fixed image's calibration."""
    pixel_size = pair.fixed.source.pixel_size
    return {**pair.result.quality, **(pixel_size.to_dict() if pixel_size else {})}


def write_result(output_directory: Path, pair: RegisteredPair, method: Method) -> None:
    """Replace the result in `output_directory` with that of `pair`."""
    record = ResultRecord.from_metrics(get_result_metrics(pair))
    with atomic_output_directory(output_directory, replaces=RESULT_FILES) as temporary_path:
        pair.result.transform.save(temporary_path / TRANSFORM_FILENAME)
        write_result_images(temporary_path, pair, method)
        write_json(temporary_path / RECORD_FILENAME, record.to_dict())


def write_refusal(
    output_directory: Path, refusal: RegistrationError, *, forced: Array | None = None
) -> None:
    """Replace the result in `output_directory` with a refusal, and the `forced` image if any."""
    record = ResultRecord.from_refusal(refusal, forced=forced is not None)
    with atomic_output_directory(output_directory, replaces=RESULT_FILES) as temporary_path:
        if forced is not None:
            _write_moved_image(temporary_path, forced)
        write_json(temporary_path / RECORD_FILENAME, record.to_dict())


def write_result_images(directory: Path, pair: RegisteredPair, method: Method) -> None:
    """Write the registered image, the overlap mask and the overlay. This is not atomic."""

    def write_previews() -> None:
        write_image(directory / OVERLAY_FILENAME, render_overlay(pair, method))
        write_image(directory / OVERLAP_FILENAME, pair.result.overlap)

    # On one thread the previews come last, and reuse the memory that decoding has freed.
    with start_in_background(write_previews) as wait_for_previews:
        _write_moved_image(directory, pair.result.moved, pair.fixed.source.pixel_size)
        wait_for_previews()


def _write_moved_image(directory: Path, moved: Array, pixel_size: PixelSize | None = None) -> None:
    write_image(directory / f"registered{get_lossless_suffix(moved)}", moved, pixel_size)
