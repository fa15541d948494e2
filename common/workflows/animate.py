"""`animate`: a flicker of one eye of a series."""

from collections.abc import Sequence

import cv2
import numpy as np

from common.errors import InputError
from common.filesystem import atomic_output_file, validate_output_file, validate_path
from common.io.source_image import SourceImage
from common.jobs.registered_visits import compute_shared_mask, read_comparable_visits
from common.report import animation
from common.types import PathLike


def animate(
    directory: PathLike,
    output: PathLike,
    *,
    region: Sequence[int] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a flicker of one eye's registered visits: dated, matched in brightness and cropped.

    A visit is left out if `measure` reported it as rejected, or if a `review.csv` in the output of
    the series rejects it.

    Args:
        directory: An eye's directory in the output of `series` or `measure`, or the whole output if
            it has one eye.
        output: A file whose name ends in `.gif` or `.webp`.
        region: `(x, y, width, height)` in the reference image's px. None selects the retina that
            all visits show.
        overwrite: Replace an existing `output`.

    Returns:
        None.

    Raises:
        InputError: An argument cannot be used, or the eye has fewer than two registered images.
    """
    output_path = validate_path(output, "output")
    if output_path.suffix.lower() not in animation.FORMAT_BY_SUFFIX:
        raise InputError(f"{output_path}: expected a name that ends in .gif or .webp")
    validate_output_file(output_path, overwrite)
    visits = read_comparable_visits(validate_path(directory, "directory"))
    image_paths = [visit.find_image() for visit in visits]
    shared_mask = compute_shared_mask(visits)
    x, y, width, height = (
        cv2.boundingRect(shared_mask.view(np.uint8))
        if region is None
        else _validate_region(region, shared_mask.shape)
    )
    crop = np.s_[y : y + height, x : x + width]
    frames = []
    for visit, path in zip(visits, image_paths, strict=True):
        mask = visit.overlap[crop] & shared_mask[crop] if region is None else visit.overlap[crop]
        frames.append(animation.create_frame(SourceImage(path).pixels[crop], mask))
    if not any(frame.getbbox() for frame in frames):
        raise InputError(f"no visit shows retina in region={x},{y},{width},{height}")
    with atomic_output_file(output_path) as temporary_path:
        captions = [visit.caption for visit in visits]
        animation.write_animation(temporary_path, animation.match_brightness(frames), captions)


def _validate_region(region: Sequence[int], shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    try:
        x, y, width, height = (round(value) for value in region)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"region must be (x, y, width, height), got {region!r}") from error
    if not (0 <= x < x + width <= shape[1] and 0 <= y < y + height <= shape[0]):
        raise InputError(
            f"region={x},{y},{width},{height} must have a positive size and lie inside the "
            f"reference image, which is {shape[1]}x{shape[0]}"
        )
    return x, y, width, height
