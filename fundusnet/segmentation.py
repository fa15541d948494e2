"""`segment`: vessel maps for one image or many."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filenames import make_unique_names
from common.filesystem import atomic_output_file, validate_output_paths
from common.io.encoding import write_image
from common.io.source_image import ImageSource
from common.locking import lock_output
from common.preprocessing.image import load_preprocessed_image
from common.progress import create_progress_bar
from common.types import Array, PathLike
from fundusnet.vessels import segment_image


@lock_output
def segment(
    image: ImageSource | Sequence[ImageSource],
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> Array | list[Array] | list[Path]:
    """Segment the vessels of one image or many, by the wavelet method (IUWT).

    Args:
        image: A path or an array, or a list of them.
        output: A directory to write each map to, as `<stem>.png`. None writes nothing.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        A boolean map at the image's own size. A list gives a list of maps or, with `output`, of
        their paths.

    Raises:
        InputError: An image or `output` cannot be used. With `output`, the other images are still
            segmented, and the error names each failure.
    """
    is_list = isinstance(image, list | tuple)
    sources: list[Any] = list(image) if isinstance(image, list | tuple) else [image]
    if output is None:
        maps = [segment_image(load_preprocessed_image(source)) for source in sources]
        return maps if is_list else maps[0]

    stems = (
        Path(source).stem if isinstance(source, str | os.PathLike) else "vessels"
        for source in sources
    )
    paths = [Path(output, f"{name}.png") for name in make_unique_names(stems)]
    validate_output_paths(paths, overwrite=overwrite, inputs=sources)
    error_messages = []
    for source, path in zip(
        create_progress_bar(sources, "segmenting", unit="image"), paths, strict=True
    ):
        try:
            vessels = segment_image(load_preprocessed_image(source))
        except InputError as error:
            error_messages.append(str(error))
        else:
            with atomic_output_file(path) as temporary_path:
                write_image(temporary_path, vessels)
    if error_messages:
        raise InputError("\n".join(error_messages))
    return paths if is_list else vessels
