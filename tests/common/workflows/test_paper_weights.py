import io
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest

import fundusnet
import sdrn
from benchmarks.weights.training_tables import split_fire_pairs
from common.analysis.evaluation import make_identity_transform
from common.datasets.demo import synthesize_moving_image
from common.datasets.pairs import read_pairs
from common.datasets.seen_pairs import find_seen_pairs
from common.models.litert import LiteRTModel
from common.models.litert_conversion import convert_to_litert
from common.models.run_directory import Run
from common.preprocessing.image import load_preprocessed_image
from common.registration.registrar import Registrar
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

each_method = pytest.mark.parametrize("method", [SDRN, FUNDUSNET], ids=lambda m: m.package)


def test_fundusnet_has_published_parameter_count():
    assert round(fundusnet.build_model("paper").count_params(), -4) == 2_630_000


@each_method
def test_the_file_holds_float16_kernels_and_opens_in_plain_keras(method):
    run = Run.open_pretrained(method, "paper")
    with zipfile.ZipFile(run.weights_path) as archive:
        content = io.BytesIO(archive.read("model.weights.h5"))
    dtypes = set()
    with h5py.File(content) as file:
        assert "optimizer" not in file
        file.visititems(
            lambda _, x: dtypes.add(x.dtype.name) if getattr(x, "ndim", 0) > 1 else None
        )
    assert dtypes == {"float16"}
    model, keras_model = run.load_model(), keras.saving.load_model(run.weights_path)
    for a, b in zip(model.get_weights(), keras_model.get_weights(), strict=True):
        np.testing.assert_array_equal(a, b)


@each_method
def test_the_weights_raise_dice_on_an_unseen_eye(method, retina):
    moving, truth = synthesize_moving_image(retina, strength=0.2)
    images = load_preprocessed_image(retina), load_preprocessed_image(moving)
    model = Run.open_pretrained(method, "paper").load_model()
    after = Registrar.create(method, model=model).predict(*images).result.transform
    dice = method.compute_metrics(*images, after)["dice"]
    assert dice > method.compute_metrics(*images, make_identity_transform(*images))["dice"] + 0.2
    assert dice > method.compute_metrics(*images, truth)["dice"] - 0.03


def test_sdrn_litert_field_matches_keras(known_pair):
    model = sdrn.load_pretrained("paper")
    inputs = sdrn.prepare(*known_pair[:2], preset="paper").inputs
    litert_model = LiteRTModel(convert_to_litert(model))
    np.testing.assert_allclose(litert_model(inputs)["field"], model(inputs)["field"], atol=0.01)


def test_sdrn_demo_is_registered(tmp_path):
    result = sdrn.demo(tmp_path, model=sdrn.load_pretrained("paper"))
    assert result.quality["distance_from_global_px"] < 5


def test_fundusnet_demo_folds_and_still_writes_its_image(tmp_path):
    with pytest.raises(fundusnet.RegistrationError, match="folds.*written anyway"):
        fundusnet.demo(tmp_path, model=fundusnet.load_pretrained("paper"))
    assert json.loads((tmp_path / "result.json").read_text())["forced"]
    assert (tmp_path / "registered.png").exists()


@each_method
def test_record_lists_only_training_eyes(method, data):
    training, test = split_fire_pairs(read_pairs(data / "fire/pairs.csv"))
    pairs = [training[-1], *(pair for pair in test if pair.category != "P")]
    seen = find_seen_pairs(pairs, Run.open_pretrained(method, "paper").image_fingerprints)
    assert seen == [True] + [False] * (len(pairs) - 1)
