"""`demo`: registering the bundled photograph with a synthetic view of it."""

from common.datasets.demo import DEMO_IMAGE_PATH, synthesize_moving_image
from common.io.source_image import SourceImage
from common.models.method import Method
from common.registration.registrar import Model, Registrar
from common.registration.result import RegistrationResult
from common.types import PathLike
from common.workflows.register import register


def demo(
    method: Method,
    output: PathLike = "demo",
    *,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    overwrite: bool = False,
) -> RegistrationResult:
    """Register the bundled photograph with a synthetic second view of it.

    If a `paper` preset is refused, its image is still written, as by `register` with `force`.

    Args:
        output: The directory to write the result to.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        overwrite: Replace existing results in `output`. An input is never replaced.

    Returns:
        The result, as from `register`.

    Raises:
        InputError: An input, an option or the output path cannot be used.
        RegistrationError: The pair is refused. `reason` gives the cause.
    """
    fixed = SourceImage(DEMO_IMAGE_PATH).pixels
    # The published networks have no global alignment, and find only small motion.
    is_single_pass = not Registrar.create(
        method, preset=preset, model=model
    ).preset.pipeline.aligns_globally
    moving, _ = synthesize_moving_image(fixed, strength=0.1 if is_single_pass else 1)
    return register(
        method,
        fixed,
        moving,
        output,
        preset=preset,
        model=model,
        global_only=global_only,
        preserve_disc=preserve_disc,
        force=is_single_pass,
        overwrite=overwrite,
    )
