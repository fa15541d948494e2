"""`mosaic`: several views of one retina, joined into one image."""

import json
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from common.errors import InputError, RegistrationError
from common.filenames import make_unique_names
from common.filesystem import atomic_output_directory, validate_output_paths, write_json
from common.io.encoding import write_image
from common.io.source_image import ImageSource
from common.locking import lock_output
from common.models.method import Method
from common.mosaic.result import MosaicResult
from common.registration.registrar import Model, Registrar
from common.threads import run_concurrently
from common.types import PathLike

MAX_VIEWS = 40  # every pair is compared, and every view is held in memory
RECORD_FILENAME = "mosaic.json"
# The record comes first: it is renamed into place last, so its presence marks a complete result.
MOSAIC_FILES = (RECORD_FILENAME, "mosaic.png", "mosaic.tif")


@lock_output
def mosaic(
    method: Method,
    images: Iterable[ImageSource],
    output: PathLike | None = None,
    *,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    overwrite: bool = False,
) -> MosaicResult:
    """Join views of one retina into one image, at the scale of the central view.

    A view is named by its file's stem, or `view-<n>` if it is an array.

    Args:
        images: 2 to 40 views in any order, as paths or arrays.
        output: A directory to write the mosaic or the refusal to. None writes nothing.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        The image, each view's transform into it, and the reason for each view that is `left_out`.

    Raises:
        InputError: An input, an option or the output path cannot be used.
        RegistrationError: No two views match.
    """
    from common.mosaic.assembly import assemble_mosaic  # It loads SciPy, which `--help` must not.

    sources = [images] if isinstance(images, str | os.PathLike) else list(images)
    if not 2 <= len(sources) <= MAX_VIEWS:
        raise InputError(f"expected 2 to {MAX_VIEWS} views for a mosaic, got {len(sources)}")
    names = make_unique_names(
        Path(source).stem if isinstance(source, str | os.PathLike) else f"view-{view_number}"
        for view_number, source in enumerate(sources, 1)
    )
    output_directory = None if output is None else Path(output)
    if output_directory:
        replaced_filenames = [
            *MOSAIC_FILES,
            *map(_get_transform_filename, names),
            *_list_existing_transforms(output_directory),
        ]
        validate_output_paths(
            (output_directory / name for name in replaced_filenames),
            overwrite=overwrite,
            inputs=sources,
        )
    registrar = Registrar.create(
        method, preset=preset, model=model, global_only=global_only, preserve_disc=preserve_disc
    )
    if not registrar.preset.pipeline.aligns_globally:
        raise InputError(f"the {registrar.preset.name} preset can't align views this far apart")
    loaders = (partial(registrar.load_image, *item) for item in zip(sources, names, strict=True))
    views = dict(zip(names, run_concurrently(*loaders), strict=True))
    try:
        result = assemble_mosaic(views, registrar)
    except RegistrationError as registration_error:
        if output_directory:
            with atomic_output_directory(
                output_directory, replaces=replaced_filenames
            ) as temporary_directory:
                write_json(
                    temporary_directory / RECORD_FILENAME,
                    {"status": "refused", "reason": registration_error.reason},
                )
        raise
    if output_directory:
        with atomic_output_directory(
            output_directory, replaces=replaced_filenames
        ) as temporary_directory:
            _write_mosaic(temporary_directory, result, names)
    return result


def _write_mosaic(output_directory: Path, result: MosaicResult, names: Sequence[str]) -> None:
    write_image(output_directory / result.file_name, result.image)
    for name, transform in result.transforms.items():
        transform.save(output_directory / _get_transform_filename(name))
    views = {
        name: {"status": "refused", "reason": result.left_out[name]}
        if name in result.left_out
        else {"status": "registered", "reason": None, "misfit_px": result.mean_residuals[name]}
        for name in names
    }
    record = {"status": "registered", "reason": None, "central": result.central, "views": views}
    write_json(output_directory / RECORD_FILENAME, record)


def _get_transform_filename(name: str) -> str:
    return f"{name}.npz"


def _list_existing_transforms(output_directory: Path) -> list[str]:
    """List the transform files of an earlier mosaic, which would not fit a new one."""
    try:
        names = json.loads((output_directory / RECORD_FILENAME).read_bytes())["views"]
        filenames = set(map(_get_transform_filename, names))
    except OSError, ValueError, KeyError, TypeError:
        return []
    return [path.name for path in output_directory.iterdir() if path.name in filenames]
