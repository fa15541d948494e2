"""Change maps and mosaics of images that register, but are of different modalities."""

import json

import numpy as np
import pytest

import sdrn
from benchmarks.robustness.modalities import simulate_modality
from common.io.encoding import write_image


@pytest.fixture(scope="module")
def images(known_pair):
    fixed, moving, _ = known_pair
    simulated = {
        name: simulate_modality(moving, name, np.random.default_rng(0))
        for name in ("late_angiogram", "autofluorescence")
    }
    return {"photograph": fixed, "red_free": moving[..., 1], **simulated}


def test_series_declines_change_map_across_modalities(images, tmp_path):
    paths = [tmp_path / f"{name}.png" for name in images]
    for path, image in zip(paths, images.values(), strict=True):
        write_image(path, np.ascontiguousarray(image))
    rows = sdrn.series(paths, tmp_path / "out", global_only=True, workers=1)
    assert [row["status"] for row in rows] == ["registered"] * 4
    assert [path.parent.name for path in tmp_path.glob("out/*/change.png")] == ["red_free"]
    assert "bright in one image" in rows[2]["no_change_map"]
    record = json.loads((tmp_path / "out/autofluorescence/result.json").read_text())
    assert "modalities seem to differ" in record["no_change_map"]
    assert record["verified"] is True and record["initialization"] in ("features", "correlation")


def test_mosaic_excludes_view_of_other_modality(images):
    views = [images[name] for name in ("photograph", "red_free", "late_angiogram")]
    left_out = sdrn.mosaic(views, global_only=True).left_out
    assert list(left_out) == ["view-3"] and "modalities differ" in left_out["view-3"]
    with pytest.raises(sdrn.RegistrationError, match="can't be blended .* modalities differ"):
        sdrn.mosaic(views[::2], global_only=True)
