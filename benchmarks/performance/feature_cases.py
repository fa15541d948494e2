"""The features that `features` times, and the operations that make up each one's floor."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import pydicom
from PIL import Image

from benchmarks.performance.server import post_pair
from common.report.animation import MAX_SIDE_PX

TRAINING_STEPS = 20


class Case(NamedTuple):
    """One way to run a feature: a Python `function`, a command's `arguments`, or both.

    The function takes the output path, and the command gets it as `-o`. `output_suffix` is None
    for a command without that option.
    """

    function: Callable | None = None
    arguments: list | None = None
    output_suffix: str | None = ""
    exit_status: int = 0
    function_interface: str = "Python"


class Feature(NamedTuple):
    """`create_case` takes the package, the `FeatureInputs` and a function that starts a server.

    `floor` counts the operations of `create_floor_operations`. A feature without `uses_package` is
    one function in both packages, and one without `uses_images` doesn't depend on the image size.
    """

    create_case: Callable[..., Case]
    floor: Mapping[str, int] = {}
    uses_package: bool = True
    uses_images: bool = True
    uses_keras: bool = False


def create_floor_operations(inputs):
    """Return the plain library calls that no tool can avoid, by name."""
    pixels, labels = inputs.fixed_pixels, inputs.label_pixels
    positions = inputs.transform.field() + np.indices(inputs.size, np.float32).T
    positions = np.ascontiguousarray(positions)
    png = cv2.imencode(".png", pixels)[1]
    scale = min(1, MAX_SIDE_PX / max(inputs.size))
    frame = Image.fromarray(cv2.resize(pixels, None, fx=scale, fy=scale))
    dicom_paths = list(inputs.export_directory.glob("*/*"))
    return {
        "decode": lambda: cv2.imread(inputs.fixed),
        "remap": lambda: cv2.remap(pixels, positions, None, cv2.INTER_LINEAR),
        "encode": lambda: cv2.imencode(".png", pixels),
        "decode_labels": lambda: cv2.imread(inputs.label_map, cv2.IMREAD_UNCHANGED),
        "remap_labels": lambda: cv2.remap(labels, positions, None, cv2.INTER_NEAREST),
        "encode_labels": lambda: cv2.imencode(".png", labels),
        "decode_png": lambda: cv2.imdecode(png, cv2.IMREAD_COLOR),
        "encode_gif": lambda: frame.save(io.BytesIO(), "GIF"),
        "write_field": lambda: (inputs.directory / "field.raw").write_bytes(positions.data),
        "copy_table": lambda: np.savetxt(
            io.StringIO(), np.loadtxt(inputs.point_table, delimiter=",", skiprows=1)
        ),
        "read_headers": lambda: [pydicom.dcmread(p, stop_before_pixels=True) for p in dicom_paths],
    }


def create_workflow_case(package, name, *arguments, suffix="", **options):
    """Return the case of a workflow whose function takes `arguments` and then its output."""
    flags = [item for key, value in options.items() for item in (f"--{key}", value)]
    words = [word for item in arguments for word in (item if isinstance(item, list) else [item])]
    function = partial(getattr(package, name), *arguments, **options)
    return Case(function, [name, *words, *flags], suffix)


def create_refusal_case(package, inputs, _):
    def register(output):
        with suppress(package.RegistrationError):
            package.register(inputs.fixed, inputs.mirrored, output)
            raise RuntimeError("expected the mirrored image to be refused")

    return Case(register, ["register", inputs.fixed, inputs.mirrored], exit_status=3)


def create_save_case(package, inputs, _):
    def save_and_load(output):
        inputs.transform.save(output)
        package.Transform.load(output)

    return Case(save_and_load, output_suffix=".npz")


def create_request_case(package, inputs, start_server):
    url = start_server(package.__name__)
    return Case(
        lambda _: post_pair(url, inputs.fixed, inputs.moving).raise_for_status(),
        function_interface="HTTP",
    )


def create_segment_case(package, inputs, _):
    if not hasattr(package, "segment"):
        return Case()
    return Case(lambda _: package.segment(inputs.fixed), ["segment", inputs.fixed])


def create_fit_case(package, inputs, _):
    trainer = package.trainer(package.build_model())
    batches = package.dataset(inputs.fixed, steps=TRAINING_STEPS)
    trainer.fit(batches, steps_per_epoch=2, verbose=0)  # The first steps compile the model.
    return Case(lambda _: trainer.fit(batches, verbose=0))


def define_workflow(name, input_names, floor, *, suffix="", options=None, **attributes):
    """Return the feature that calls the workflow `name` on attributes of `FeatureInputs`."""

    def create_case(package, inputs, _):
        arguments = (
            [getattr(inputs, name) for name in item]
            if isinstance(item, list)
            else getattr(inputs, item)
            for item in input_names
        )
        values = options(inputs) if options else {}
        return create_workflow_case(package, name, *arguments, suffix=suffix, **values)

    return Feature(create_case, floor, **attributes)


def define_call(call, floor, **attributes):
    """Return the feature that only Python has. `call` takes the package and the inputs."""
    return Feature(
        lambda package, inputs, _: Case(lambda _: call(package, inputs)), floor, **attributes
    )


def define_apply(input_name, suffix, floor):
    names = ("transform_file", input_name)
    return define_workflow("apply", names, floor, suffix=suffix, uses_package=False)


PAIR = ("fixed", "moving")
PAIR_FLOOR = {"decode": 2, "remap": 1, "encode": 1}
SERIES_FLOOR = {"decode": 2, "remap": 1, "encode": 2}
FEATURES = {
    "help": Feature(lambda *_: Case(None, ["--help"], None), uses_images=False),
    "demo": define_workflow("demo", (), {}, uses_images=False),
    "register": define_workflow("register", PAIR, PAIR_FLOOR),
    "register-transform": define_call(
        lambda package, inputs: package.register(inputs.fixed, inputs.moving), {"decode": 2}
    ),
    "register-angiogram": define_workflow("register", ("fixed", "angiogram"), PAIR_FLOOR),
    "register-landmarks": define_workflow(
        "register", PAIR, PAIR_FLOOR, options=lambda inputs: {"landmarks": inputs.landmarks}
    ),
    "register-refusal": Feature(create_refusal_case, {"decode": 2}),
    "prepare": define_call(
        lambda package, inputs: package.prepare(inputs.fixed, inputs.moving), {"decode": 2}
    ),
    "read_image": define_call(
        lambda package, inputs: package.read_image(inputs.fixed), {"decode": 1}, uses_package=False
    ),
    "transform-map_points": define_call(
        lambda _, inputs: inputs.transform.map_points(inputs.points), {}, uses_package=False
    ),
    "transform-warp": define_call(
        lambda _, inputs: inputs.transform.warp(inputs.moving_pixels),
        {"remap": 1},
        uses_package=False,
    ),
    "transform-inverse": define_call(
        lambda _, inputs: inputs.transform.inverse().warp(inputs.fixed_pixels),
        {"remap": 1},
        uses_package=False,
    ),
    "transform-save": Feature(create_save_case, uses_package=False),
    "apply-image": define_apply("moving", ".png", {"decode": 1, "remap": 1, "encode": 1}),
    "apply-labels": define_apply(
        "label_map", ".png", {"decode_labels": 1, "remap_labels": 1, "encode_labels": 1}
    ),
    "apply-outlines": define_apply("outlines", ".geojson", {}),
    "apply-points": define_apply("point_table", ".csv", {"copy_table": 1}),
    "field": define_workflow(
        "field", ("transform_file",), {"write_field": 1}, suffix=".nrrd", uses_package=False
    ),
    "evaluate": define_workflow("evaluate", ("pairs",), {"decode": 3}),
    "batch": define_workflow("batch", ("pairs",), {"decode": 4, "remap": 2, "encode": 2}),
    "series": define_workflow("series", ("visits",), SERIES_FLOOR),
    "measure": define_workflow("measure", ("visits",), {**SERIES_FLOOR, "decode_labels": 2}),
    "animate": define_workflow(
        "animate",
        ("series_directory",),
        {"decode_png": 2, "encode_gif": 2},
        suffix=".gif",
        uses_package=False,
    ),
    "mosaic": define_workflow(
        "mosaic", ([*PAIR, "third"],), {"decode": 3, "remap": 3, "encode": 1}
    ),
    "discover": define_workflow(
        "discover",
        ("export_directory",),
        {"read_headers": 1},
        suffix=".csv",
        uses_package=False,
        uses_images=False,
    ),
    "serve-request": Feature(create_request_case, PAIR_FLOOR),
    "segment": Feature(create_segment_case, {"decode": 1}),
    "export": define_workflow("export", (), {}, uses_images=False, uses_keras=True),
    "train": define_workflow(
        "train",
        (list(PAIR),),
        {},
        options=lambda _: {"steps": TRAINING_STEPS},
        uses_images=False,
        uses_keras=True,
    ),
    "trainer-fit": Feature(create_fit_case, uses_images=False, uses_keras=True),
}
