import json
import shutil

import numpy as np

from benchmarks.weights.ship import package_run
from common.models.run_directory import Run
from fundusnet.method import FUNDUSNET


def test_packaged_paper_run_opens_with_float16_kernels(tmp_path):
    settings = FUNDUSNET.get_preset("paper").settings.replace(widths=(8, 16, 32))
    run = Run(FUNDUSNET, tmp_path / "run", "paper", settings, 0, "", ["1x1:abc"])
    run.save()
    model = FUNDUSNET.create_model("paper", settings)
    model.save(run.directory / "model.keras")

    package_run(run, tmp_path / "packaged")

    packaged_run = Run.open(FUNDUSNET, tmp_path / "packaged")
    assert packaged_run.image_fingerprints == run.image_fingerprints
    assert packaged_run.weights_path.stat().st_size < run.weights_path.stat().st_size / 2
    for old, new in zip(model.get_weights(), packaged_run.load_model().get_weights(), strict=True):
        np.testing.assert_array_equal(new, old.astype(np.float16) if old.ndim > 1 else old)


def test_packaged_default_run_replaces_stale_litert_model(tmp_path):
    source, target = tmp_path / "run", tmp_path / "packaged"
    shutil.copytree(Run.open_pretrained(FUNDUSNET, "default").directory, source)
    target.mkdir()
    (target / "model-stale.tflite").touch()
    (target / "run.json").write_text(json.dumps({}))
    expected = {path.name: path.read_bytes() for path in source.iterdir()}
    (source / "checkpoint.npz").touch()

    package_run(Run.open(FUNDUSNET, source), target)

    assert {path.name: path.read_bytes() for path in target.iterdir()} == expected
