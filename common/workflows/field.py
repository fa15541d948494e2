"""`field`: a transform's dense field, for ITK."""

from pathlib import Path

from common.filesystem import atomic_output_file, validate_output_file
from common.geometry.transform import Transform
from common.io.itk_fields import get_field_encoder
from common.io.transforms import load_transform
from common.types import PathLike


def field(
    transform: Transform | PathLike,
    output: PathLike,
    *,
    slicer: bool = False,
    inverse: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a transform's dense displacement field, in pixels, for ITK.

    Args:
        transform: A `Transform`, or the path of a saved one.
        output: A file whose name ends in `.nrrd`, `.mha`, `.nii` or `.nii.gz`.
        slicer: Write a volume of one slice, as `.nrrd` or `.mha`, since 3D Slicer reads only three-
            dimensional vectors.
        inverse: Map from the fixed frame to the moving one.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        None.

    Raises:
        InputError: An input, an option or the output path cannot be used.
    """
    output_path = Path(output)
    encode = get_field_encoder(output_path, volume=slicer)
    validate_output_file(output_path, overwrite, transform)
    vectors = load_transform(transform, inverse).field()
    with atomic_output_file(output_path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(encode(vectors))
