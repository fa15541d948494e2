"""Align images of the retina with a structure-driven regression network (SDRN).

Each name is imported on first access, so importing this package does not load Keras.
"""

from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

# `import common` could find the user's own module, so the check for that is loaded by its path.
_spec: Any = spec_from_file_location("guard", Path(__file__).parents[1] / "common/import_guard.py")
_spec.loader.exec_module(_guard := module_from_spec(_spec))
if _error := _guard.make_import_error():
    raise _error

from common.workflows.api import PackageAPI, import_public_name  # noqa: E402
from sdrn.method import SDRN  # noqa: E402

__all__ = [
    "BendingEnergy",
    "BicubicUpsampling",
    "GradientLoss",
    "InputError",
    "ModelInputs",
    "MosaicResult",
    "MovedPoints",
    "NCC",
    "RegistrationError",
    "RegistrationResult",
    "SpatialTransformer",
    "StudyResult",
    "TFServingModel",
    "TrainingResult",
    "TrainingSettings",
    "Transform",
    "__version__",
    "animate",
    "apply",
    "batch",
    "build_model",
    "dataset",
    "demo",
    "discover",
    "evaluate",
    "export",
    "field",
    "load_pretrained",
    "measure",
    "mosaic",
    "prepare",
    "read_image",
    "register",
    "series",
    "serve",
    "train",
    "trainer",
]

_API = PackageAPI.from_method(SDRN)

# A type checker that saw `__getattr__` would accept any misspelled name.
if TYPE_CHECKING:
    from common import __version__
    from common.errors import InputError, RegistrationError
    from common.geometry.transform import Transform
    from common.io.points import MovedPoints
    from common.models.tf_serving import TFServingModel
    from common.mosaic.result import MosaicResult
    from common.nn.layers import BicubicUpsampling, SpatialTransformer
    from common.nn.losses import NCC, BendingEnergy, GradientLoss
    from common.registration.result import RegistrationResult
    from common.training.loop import TrainingResult
    from common.workflows.animate import animate
    from common.workflows.apply import apply
    from common.workflows.discover import discover
    from common.workflows.field import field
    from common.workflows.measure import StudyResult
    from common.workflows.prepare import ModelInputs
    from common.workflows.read_image import read_image
    from common.workflows.settings import TrainingSettings

    demo = _API.demo
    register = _API.register
    prepare = _API.prepare
    evaluate = _API.evaluate
    batch = _API.batch
    series = _API.series
    measure = _API.measure
    mosaic = _API.mosaic
    load_pretrained = _API.load_pretrained
    build_model = _API.build_model
    trainer = _API.trainer
    dataset = _API.dataset
    train = _API.train
    export = _API.export
    serve = _API.serve
else:
    __getattr__ = partial(import_public_name, _API, {})
    __dir__ = __all__.copy
