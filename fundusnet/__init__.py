"""Align images of the retina with FundusNet: wavelet vessel maps and a U-Net.

Importing this package does not load Keras. The layers and losses load it on first access.
"""

from functools import partial
from typing import TYPE_CHECKING

from common import __version__
from common.errors import InputError, RegistrationError
from common.geometry.transform import Transform
from common.io.points import MovedPoints
from common.models.tf_serving import TFServingModel
from common.mosaic.assembly import MosaicResult
from common.registration.result import RegistrationResult
from common.workflows.animate import animate
from common.workflows.api import PackageAPI
from common.workflows.apply import apply
from common.workflows.discover import discover
from common.workflows.field import field
from common.workflows.keras_api import import_keras_object
from common.workflows.measure import StudyResult
from common.workflows.prepare import ModelInputs
from common.workflows.read_image import read_image
from common.workflows.settings import TrainingSettings
from fundusnet.method import FUNDUSNET
from fundusnet.segmentation import segment

# A type checker that saw `__getattr__` would accept any misspelled name.
if TYPE_CHECKING:
    from common.nn.layers import BicubicUpsampling, SpatialTransformer
    from common.nn.losses import NCC, BendingEnergy, GradientLoss
    from common.training.loop import TrainingResult
else:
    __getattr__ = partial(import_keras_object, __name__)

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
    "segment",
    "series",
    "serve",
    "train",
    "trainer",
]

_API = PackageAPI.from_method(FUNDUSNET)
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
