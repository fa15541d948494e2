"""`export`: a model as a SavedModel."""

from pathlib import Path
from typing import Any

from common.locking import lock_output
from common.models.method import Method
from common.stderr import import_keras
from common.types import PathLike


@lock_output
def export(
    method: Method, output: PathLike, *, preset: str | None = None, model: Any = None
) -> Path:
    """Write a model as the next version of a SavedModel, for TF Serving.

    Args:
        output: The directory that holds the numbered versions.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file or a `keras.Model`. None selects the pretrained
            weights.

    Returns:
        The new version's directory.

    Raises:
        InputError: `model` cannot be exported, or `output` holds versions of another model.
    """
    import_keras()
    from common.models.export import export_version

    return export_version(method, Path(output), preset, model)
