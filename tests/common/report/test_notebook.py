import io
import pickle

import numpy as np
from PIL import Image

from tests.support.fake_models import predict_zero_field


def test_result_displays_as_its_overlay_and_pickles_without_it(package, pair_files, tmp_path):
    result = package.register(*pair_files[:2], tmp_path, model=predict_zero_field)
    displayed = np.asarray(Image.open(io.BytesIO(result._repr_png_())))
    np.testing.assert_array_equal(displayed, package.read_image(tmp_path / "overlay.png"))
    assert type(pickle.loads(pickle.dumps(result))) is package.RegistrationResult
