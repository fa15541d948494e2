"""`apply`: moving images, label maps, outlines and points with a saved transform."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common.errors import InputError
from common.filesystem import (
    atomic_output_directory,
    atomic_output_file,
    validate_output_file,
    validate_output_paths,
)
from common.geometry.transform import Transform
from common.io.annotations.files import ANNOTATION_SUFFIXES
from common.io.encoding import FORMATS
from common.io.input_frame import FrameName
from common.io.moved_inputs import MovedInput, MoveOptions, get_suffix, is_raster, move_input
from common.io.points import MovedPoints
from common.io.source_image import ImageSource
from common.io.tables import TABLE_SUFFIXES
from common.io.transforms import load_transform
from common.locking import lock_directory
from common.log import logger
from common.types import Array, PathLike

FILE_SUFFIXES = (*FORMATS, *TABLE_SUFFIXES, *ANNOTATION_SUFFIXES)

Moved = Array | MovedPoints | dict[str, Any] | list[Any]


def apply(
    transform: Transform | PathLike,
    input: ImageSource | Sequence[ImageSource],
    output: PathLike | None = None,
    *,
    labels: bool | None = None,
    frame: FrameName | None = None,
    rescale: bool = False,
    inverse: bool = False,
    overwrite: bool = False,
) -> Moved:
    """Move images, label maps, outlines or tables of points into the fixed frame.

    What is inferred is logged at the level INFO, and the lost fraction of each label as a warning.

    Args:
        transform: A `Transform`, or the path of a saved one.
        input: An image of the moving frame, as a path or an array; the path of a GeoJSON or LabelMe
            file; the path of a table with the columns `x` and `y`; or a list of these.
        output: A file to write the result to, or a directory in which each input is written under
            its own name. If one input fails, nothing is written. None writes nothing.
        labels: Whether an image is a label map, which gains no new values and keeps its palette.
            None detects it.
        frame: Whether the input covers an EXIF-rotated image as `"displayed"` or as `"stored"`. It
            is required where the input's size doesn't settle that. Points default to displayed.
        rescale: Accept the moving frame at another resolution. The result is the fixed frame,
            scaled by the same factor.
        inverse: Map from the fixed frame to the moving one.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        The moved image; the moved JSON content; or, for a table, the moved `points` and whether
        each is `inside` both images. A list of inputs gives a list of these.

    Raises:
        InputError: An input, an option or the output path cannot be used.
    """
    is_list = isinstance(input, list | tuple)
    sources: list[Any] = list(input) if isinstance(input, list | tuple) else [input]
    values: list[Moved] = []
    move_inputs(
        transform,
        sources,
        output,
        MoveOptions(labels, frame, rescale),
        inverse=inverse,
        overwrite=overwrite,
        on_moved=lambda value, _: values.append(value),
    )
    return values if is_list else values[0]


def move_inputs(
    transform: Transform | PathLike,
    sources: Sequence[ImageSource],
    output: PathLike | None,
    options: MoveOptions,
    *,
    inverse: bool,
    overwrite: bool,
    on_moved: Callable[[Moved, Path | None], None],
) -> None:
    """Run `apply`, and pass each result and its path to `on_moved` instead of keeping it."""
    if options.labels and sources and not any(map(is_raster, sources)):
        kind = "a table" if get_suffix(sources[0]) in TABLE_SUFFIXES else "a file of outlines"
        raise InputError(f"{sources[0]}: --labels is for a label map, and this is {kind}")
    output_path = None if output is None else Path(output)
    is_directory = output_path is not None and _is_output_directory(output_path, len(sources))
    if not is_directory:
        validate_output_file(output_path, overwrite, transform, *sources)
    loaded_transform = load_transform(transform, inverse)
    messages = []  # logged at the end, so that an error is the only line of a failed call

    def move(source: ImageSource) -> MovedInput:
        moved = move_input(loaded_transform, source, options)
        messages.extend(moved.messages)
        return moved

    if output_path is None:
        for source in sources:
            on_moved(move(source).value, None)
    elif not is_directory:
        moved = move(sources[0])
        _write_file(output_path, moved)
        on_moved(moved.value, output_path)
    else:
        paths: dict[str, Path] = {}  # by case-folded name, as some file systems compare them
        with (
            lock_directory(output_path),
            atomic_output_directory(output_path) as temporary_directory,
        ):
            for number, source in enumerate(sources, 1):
                moved = move(source)
                path = output_path / _make_filename(source, number, moved.suffixes)
                if paths.setdefault(path.name.casefold(), path) is not path:
                    raise InputError(f"{path}: two inputs have this name; move them separately")
                validate_output_file(path, overwrite, source)
                moved.write(temporary_directory / path.name)
                on_moved(moved.value, path)
            validate_output_paths(paths.values(), overwrite=overwrite, inputs=[transform, *sources])
    for level, message in messages:
        logger.log(level, "%s", message)


def _is_output_directory(path: Path, input_count: int) -> bool:
    if path.is_dir() or not path.suffix:
        return True
    if input_count != 1 and path.suffix.lower() in FILE_SUFFIXES:
        raise InputError(f"{path}: expected a directory for {input_count} inputs, got a file name")
    return input_count != 1


def _make_filename(source: ImageSource, number: int, suffixes: Sequence[str]) -> str:
    """Return the input's name or an array's `number`, with a suffix that can hold the result."""
    if isinstance(source, np.ndarray):
        return f"{number}{suffixes[0]}"
    path = Path(source)
    if get_suffix(path) in suffixes:
        return path.name
    # The last part of a DICOM file's name may be a number that distinguishes it from the others.
    stem = path.stem if path.suffix[1:2].isalpha() else path.name
    return stem + suffixes[0]


def _write_file(path: Path, moved: MovedInput) -> None:
    if moved.description and get_suffix(path) not in moved.suffixes:
        raise InputError(
            f"{path}: for {moved.description}, expected one of {', '.join(moved.suffixes)}"
        )
    with atomic_output_file(path) as temporary_path:
        moved.write(temporary_path)
