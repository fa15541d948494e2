import io
import json
import runpy
import sys
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from fastapi.testclient import TestClient

import sdrn
from benchmarks.performance.fake_serving_server import create_predict_handler, start_server
from common.models.model_file import open_stored_model
from common.registration.registrar import Registrar
from common.server.app import create_app
from examples.serving_client import served
from sdrn.method import SDRN

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def run_example(monkeypatch):
    """Runs a script as from a shell, and gives its variables."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


@pytest.fixture(scope="module")
def server(export_directory):
    with start_server(create_predict_handler(export_directory)) as running:
        yield running


@pytest.fixture
def get_client_error(run_example, pair_files, tmp_path):
    """Returns the client's error, after asserting that it is one line and no file was written."""

    def run(url, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_example(
                "serving_client.py", *pair_files[:2], "-o", tmp_path, "--url", url, *arguments
            )
        assert not list(tmp_path.iterdir())
        (line,) = exit_info.value.code.splitlines()
        assert line.startswith(f"error: {url}: ")
        return line.removeprefix(f"error: {url}: ")

    return run


def post_json(server, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{server.url}:predict", json.dumps(body).encode()) as response:
        return json.load(response)


@pytest.mark.usefixtures("eager_execution")
def test_fine_tune_example_updates_weights_slightly(run_example, image_directory, tmp_path):
    run_example("fine_tune.py", image_directory / "left", tmp_path / "tuned.keras", "--steps", 2)
    tuned = keras.saving.load_model(tmp_path / "tuned.keras")
    change = np.abs(tuned.get_weights()[0] - sdrn.load_pretrained().get_weights()[0]).max()
    assert 1e-4 < change < 1e-3
    record = open_stored_model(SDRN, tmp_path / "tuned.keras", None).get_training_record()
    pretrained_count = len(open_stored_model(SDRN, None, None).image_fingerprints)
    assert record.is_complete and len(record.image_fingerprints) == pretrained_count + 2


def test_new_model_example_learns_and_registers(run_example, pair_files, landmarks):
    keras.utils.set_random_seed(0)
    variables = run_example("new_model.py", *pair_files[:2], "--steps", 4)
    assert variables["losses"][-1]["loss"] < variables["losses"][0]["loss"] < -0.5
    mapped_points = variables["result"].transform.map_points(landmarks[:, 2:])
    assert np.linalg.norm(mapped_points - landmarks[:, :2], axis=1).mean() < 2


def test_client_matches_local_result_with_low_traffic_and_no_proxy(
    run_example, server, pair_files, landmarks, tmp_path, monkeypatch
):
    server.traffic = 0
    with start_server(lambda path, body: (502, b"")) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        run_example("serving_client.py", *pair_files[:2], "-o", tmp_path, "--url", server.url)
    assert 0 == proxy.traffic < server.traffic < 5e6
    transforms = (
        sdrn.Transform.load(tmp_path / "transform.npz"),
        sdrn.register(*pair_files[:2]).transform,
    )
    np.testing.assert_allclose(*(t.map_points(landmarks[:, 2:]) for t in transforms), atol=0.05)


def test_the_lean_field_is_the_mean_of_each_cell(server, inputs):
    """The images are integer gray levels, so their PNG encoding is lossless."""
    single_pair = {side: np.clip(np.rint(x[:1] * 32), -63, 63) / 32 for side, x in inputs.items()}
    field = np.reshape(sdrn.load_pretrained()(single_pair)["field"], (1, 8, 8, 12, 8, 2))
    lean = served(server.url, "sdrn_default")(single_pair)["field"]
    np.testing.assert_allclose(lean, field.mean(axis=(2, 4)), atol=1e-3)


def test_default_signature_accepts_json_and_rejects_invalid_size(server, inputs):
    rows = [{side: x[n].tolist() for side, x in inputs.items()} for n in range(2)]
    fields = [row["field"] for row in post_json(server, {"instances": rows})["predictions"]]
    np.testing.assert_allclose(fields, sdrn.load_pretrained()(inputs)["field"][:2], atol=1e-3)
    with pytest.raises(urllib.error.HTTPError) as error_info:
        post_json(server, {"instances": [{side: x[0, :40].tolist() for side, x in inputs.items()}]})
    assert "expected sides that are multiples of 32 px" in json.load(error_info.value)["error"]


def test_client_rejects_server_of_another_model(get_client_error, server):
    message = get_client_error(server.url, "--package", "fundusnet")
    assert message == "it serves sdrn_default, not fundusnet_default"


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (404, b'{"error": "Servable\\nnot found"}', "the server returned 404: Servable not found"),
        (502, b"<html>", "the server returned 502: Bad Gateway"),
        (200, b'{"predictions": [1]}', "the response is not that of an exported model"),
    ],
)
def test_invalid_response_gives_one_line_error(get_client_error, status, body, message):
    with start_server(lambda *request: (status, body)) as server:
        assert get_client_error(server.url) == message


def test_unreachable_server_gives_one_line_error(get_client_error):
    with start_server(None) as server:
        pass
    assert get_client_error(server.url).startswith("no response from the server: ")


def test_http_api_runs_the_network_on_tf_serving(server, pair_files, landmarks, tmp_path):
    registrar = Registrar.create(SDRN, model=sdrn.TFServingModel(server.url, "sdrn_default"))
    server.traffic = 0
    files = {"fixed": pair_files[0].read_bytes(), "moving": pair_files[1].read_bytes()}
    with TestClient(create_app(registrar, worker_count=1, token=None, in_process=True)) as client:
        archive = zipfile.ZipFile(io.BytesIO(client.post("/register", files=files).content))
    assert server.traffic > 0
    transform = sdrn.Transform.load(archive.extract("transform.npz", tmp_path))
    mapped_points = transform.map_points(landmarks[:, 2:])
    assert np.linalg.norm(mapped_points - landmarks[:, :2], axis=1).mean() < 0.5
