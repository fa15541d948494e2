"""`register`: one pair."""

from pathlib import Path

from numpy.typing import ArrayLike

from common.errors import InputError, RegistrationError
from common.filesystem import validate_output_paths
from common.io.landmarks import load_landmarks
from common.io.source_image import ImageSource
from common.locking import lock_output
from common.models.method import Method
from common.registration.registrar import Model, Registrar
from common.registration.result import RegistrationResult
from common.report.notebook import make_displayable
from common.report.result_files import RESULT_FILES, write_refusal, write_result
from common.types import PathLike


@lock_output
def register(
    method: Method,
    fixed: ImageSource,
    moving: ImageSource,
    output: PathLike | None = None,
    *,
    landmarks: PathLike | ArrayLike | None = None,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    device: str = "cpu",
    force: bool = False,
    overwrite: bool = False,
) -> RegistrationResult:
    """Align `moving` to `fixed`, or refuse the pair.

    Args:
        fixed: The image whose frame the result is in: a path, or an RGB or grayscale array.
        moving: The image to align to `fixed`: a path or an array.
        output: A directory to write the result or the refusal to. None writes nothing.
        landmarks: Three or more corresponding points to start from, as an `(n, 4)` array or a table
            with the columns `x1, y1, x2, y2`, where image 1 is `fixed`. If the vessels cannot
            confirm their fit, it is returned with `quality["verified"]` false.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        device: `"cpu"`, `"gpu"` or `"auto"`. On a GPU the network runs in Keras.
        force: With the `paper` preset and `output`, write the moved image even if the pair is
            refused.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        The transform, with the moved image, the overlap, the estimated error and the metrics.

    Raises:
        InputError: An input, an option or the output path cannot be used.
        RegistrationError: The pair is refused. `reason` gives the cause.
    """
    output_directory = None if output is None else Path(output)
    if output_directory:
        output_paths = (output_directory / name for name in RESULT_FILES)
        validate_output_paths(output_paths, overwrite=overwrite, inputs=(fixed, moving, landmarks))
    registrar = Registrar.create(
        method,
        preset=preset,
        model=model,
        global_only=global_only,
        preserve_disc=preserve_disc,
        device=device,
    )
    is_single_pass = not registrar.preset.pipeline.aligns_globally
    if force and not (is_single_pass and output_directory):
        raise InputError("--force needs the paper preset, and a directory to write the image to")
    loaded_landmarks = None if landmarks is None else load_landmarks(landmarks)
    images = registrar.load_pair(fixed, moving)
    if output_directory:
        _ = images[1].source.pixels  # Decode now, so that registering reuses the decoder's memory.
    try:
        pair = registrar.register(*images, loaded_landmarks)
    except RegistrationError as error:
        hint = "the image was written anyway" if force else "--force writes the image alone"
        registration_error = (
            RegistrationError(f"{error.reason}; {hint}", error.evidence)
            if is_single_pass
            else error
        )
        if output_directory:
            forced_image = registrar.predict(*images).result.moved if force else None
            write_refusal(output_directory, registration_error, forced=forced_image)
        raise registration_error from None
    pair = make_displayable(pair, method)
    if output_directory:
        registrar.release_buffers()  # The full-size images then reuse that memory.
        write_result(output_directory, pair, method)
    return pair.result
