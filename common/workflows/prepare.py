"""`prepare`: the inputs of the Keras model for one pair."""

from dataclasses import dataclass

from common.io.source_image import ImageSource
from common.models.method import Method
from common.models.network import make_model_inputs
from common.registration.registrar import Registrar
from common.types import Array


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """`inputs` is a model's batch of one: `fixed` and `moving`, float32 `(1, h, w, 1)`."""

    inputs: dict[str, Array]


def prepare(
    method: Method, fixed: ImageSource, moving: ImageSource, *, preset: str | None = None
) -> ModelInputs:
    """Preprocess a pair into the inputs of the Keras model.

    Args:
        fixed: The image whose frame the result is in: a path, or an RGB or grayscale array.
        moving: The image to align to `fixed`: a path or an array.
        preset: `"default"`, which also aligns the pair globally, or `"paper"`.

    Returns:
        An object whose `inputs` is a batch of one pair.

    Raises:
        InputError: An image or `preset` cannot be used.
        RegistrationError: The pair is refused. `reason` gives the cause.
    """
    registrar = Registrar(method, method.get_preset(preset or "default"), None, None)
    pipeline, compute_input = registrar.preset.pipeline, registrar.preset.compute_input
    images = pipeline.prepare_inputs(*registrar.load_pair(fixed, moving), compute_input)
    return ModelInputs(make_model_inputs(*images))
