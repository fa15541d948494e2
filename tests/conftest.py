import importlib
import os
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from common.datasets.demo import DEMO_IMAGE_PATH, synthesize_moving_image
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.models import litert_cache


@pytest.fixture(params=["sdrn", "fundusnet"])
def package(request):
    return importlib.import_module(request.param)


@pytest.fixture
def cli(package):
    """Run a command of the package in this process. An exception fails the test."""
    main = importlib.import_module(f"{package.__name__}.__main__").main
    return lambda *arguments: CliRunner().invoke(
        main, [str(argument) for argument in arguments], catch_exceptions=False
    )


@pytest.fixture(scope="session")
def retina():
    """The bundled photograph at 720 px, read-only."""
    image = cv2.resize(
        SourceImage(DEMO_IMAGE_PATH).pixels, (720, 720), interpolation=cv2.INTER_AREA
    )
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def known_pair(retina):
    """The fixed image, the moving image and the true transform."""
    return retina, *synthesize_moving_image(retina)


@pytest.fixture(scope="session")
def landmarks(known_pair):
    """`x1 y1 x2 y2` for 25 points of the known pair."""
    axis = np.linspace(200, 520, 5)
    fixed = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    return np.hstack([fixed, known_pair[2].inverse().map_points(fixed)])


@pytest.fixture(scope="session")
def pair_files(known_pair, tmp_path_factory):
    """The known pair as files, and a mirror image, which must be refused as another eye."""
    directory = tmp_path_factory.mktemp("pair")
    images = {"fixed": known_pair[0], "moving": known_pair[1], "other": known_pair[0][:, ::-1]}
    for name, image in images.items():
        write_image(directory / f"{name}.png", np.ascontiguousarray(image))
    return tuple(directory / f"{name}.png" for name in images)


@pytest.fixture(scope="session")
def data():
    """The directory of real photographs."""
    if "RETINA_DATA" not in os.environ:
        pytest.skip("RETINA_DATA is not set")
    return Path(os.environ["RETINA_DATA"])


@pytest.fixture
def eager_execution():
    """Tracing the training step takes longer than running a few steps without a graph."""
    import tensorflow as tf

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Even though the .tf.config")  # tf.data stays a graph.
        tf.config.run_functions_eagerly(True)
        yield
        tf.config.run_functions_eagerly(False)


@pytest.fixture
def convert_in_process(monkeypatch):
    """Convert to LiteRT without importing TensorFlow again. `test_runs.py` uses the subprocess."""
    monkeypatch.setattr(litert_cache, "_convert_in_subprocess", litert_cache.convert_stored_model)
