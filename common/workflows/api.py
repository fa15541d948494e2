"""The public names of a package, each defined once for all packages and imported on first access.

A command or a worker process therefore loads only the modules that it uses, and importing a package
does not load Keras. Editors and type checkers read the declarations under `TYPE_CHECKING` instead.
"""

import sys
from collections.abc import Mapping
from importlib import import_module
from types import MethodType
from typing import TYPE_CHECKING, Any, Self

from common.models.method import Method

if TYPE_CHECKING:
    from common.workflows.batch import batch
    from common.workflows.demo import demo
    from common.workflows.evaluate import evaluate
    from common.workflows.export import export
    from common.workflows.keras_api import build_model, dataset, load_pretrained, trainer
    from common.workflows.measure import measure
    from common.workflows.mosaic import mosaic
    from common.workflows.prepare import prepare
    from common.workflows.register import register
    from common.workflows.series import series
    from common.workflows.serve import serve
    from common.workflows.train import train

MODULE_BY_NAME = {
    "BendingEnergy": "common.nn.losses",
    "BicubicUpsampling": "common.nn.layers",
    "GradientLoss": "common.nn.losses",
    "InputError": "common.errors",
    "ModelInputs": "common.workflows.prepare",
    "MosaicResult": "common.mosaic.result",
    "MovedPoints": "common.io.points",
    "NCC": "common.nn.losses",
    "RegistrationError": "common.errors",
    "RegistrationResult": "common.registration.result",
    "SpatialTransformer": "common.nn.layers",
    "StudyResult": "common.workflows.measure",
    "TFServingModel": "common.models.tf_serving",
    "TrainingResult": "common.training.loop",
    "TrainingSettings": "common.workflows.settings",
    "Transform": "common.geometry.transform",
    "__version__": "common",
    "animate": "common.workflows.animate",
    "apply": "common.workflows.apply",
    "discover": "common.workflows.discover",
    "field": "common.workflows.field",
    "read_image": "common.workflows.read_image",
}
# The workflows whose first parameter is the `Method`.
MODULE_BY_METHOD_NAME = {
    "batch": "common.workflows.batch",
    "build_model": "common.workflows.keras_api",
    "dataset": "common.workflows.keras_api",
    "demo": "common.workflows.demo",
    "evaluate": "common.workflows.evaluate",
    "export": "common.workflows.export",
    "load_pretrained": "common.workflows.keras_api",
    "measure": "common.workflows.measure",
    "mosaic": "common.workflows.mosaic",
    "prepare": "common.workflows.prepare",
    "register": "common.workflows.register",
    "series": "common.workflows.series",
    "serve": "common.workflows.serve",
    "train": "common.workflows.train",
    "trainer": "common.workflows.keras_api",
}


class PackageAPI(Method):
    """A `Method` on which each workflow of `MODULE_BY_METHOD_NAME` is a bound method.

    Editors and type checkers then see the signature without its first parameter, and the docstring
    of the original `def`. A bound method can also be pickled.
    """

    if TYPE_CHECKING:
        demo = demo
        register = register
        prepare = prepare
        evaluate = evaluate
        batch = batch
        series = series
        measure = measure
        mosaic = mosaic
        load_pretrained = load_pretrained
        build_model = build_model
        trainer = trainer
        dataset = dataset
        train = train
        export = export
        serve = serve
    else:

        def __getattr__(self, name: str) -> MethodType:
            if name not in MODULE_BY_METHOD_NAME:
                raise AttributeError(name)
            return MethodType(getattr(import_module(MODULE_BY_METHOD_NAME[name]), name), self)

    @classmethod
    def from_method(cls, method: Method) -> Self:
        return cls(**vars(method))


def import_public_name(api: PackageAPI, own_modules: Mapping[str, str], name: str) -> Any:
    """Implement a package's `__getattr__`. `own_modules` has the module of each name it adds."""
    if module_name := own_modules.get(name) or MODULE_BY_NAME.get(name):
        value = getattr(import_module(module_name), name)
    elif name in MODULE_BY_METHOD_NAME:
        value = getattr(api, name)
    else:
        raise AttributeError(f"module {api.package!r} has no attribute {name!r}")
    setattr(sys.modules[api.package], name, value)
    return value
