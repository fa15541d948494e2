import numpy as np
import pytest

from benchmarks.baselines import classical
from benchmarks.papers import methods, tables
from benchmarks.weights.training_tables import split_fire_pairs, write_fire_tables
from common.datasets.pairs import Pair, read_pairs
from common.errors import RegistrationError
from common.models.network import make_model_inputs
from common.preprocessing.image import load_preprocessed_image
from sdrn.presets import compute_grayscale_input


# Elastix is left to the tuning table: it is an extra, and takes ten seconds to load.
@pytest.mark.parametrize("name", ["SimpleITK Demons", "SimpleITK B-splines"])
def test_classical_baseline_recovers_shift(retina, name):
    image = compute_grayscale_input(load_preprocessed_image(retina))
    field = classical.TUNED_BASELINES[name](
        make_model_inputs(image, np.roll(image, (-3, 7), (0, 1)))
    )["field"]
    assert np.median(field[0, 64:192, 64:192], axis=(0, 1)) == pytest.approx([7, -3], abs=0.2)


def test_resumed_store_reports_refusals_without_rerunning_methods(pair_files, tmp_path):
    def refuse_pair(pair, fixed, moving):
        raise RegistrationError("another eye")

    pairs = [Pair("S01", *pair_files[:2], "S", "left")]
    store = methods.ScoreStore(tmp_path, pairs, resume=False)
    store.add_method("Before", lambda: methods.register_identity, pairs)
    store.add_method("Strict", lambda: refuse_pair, pairs)
    resumed_store = methods.ScoreStore(tmp_path, pairs, resume=True)
    for name in store.rows:
        resumed_store.add_method(name, None, pairs)

    table = tables.format_sdrn_table(resumed_store, list(resumed_store.rows))
    assert f"| Before | {store.rows['Before'][0]['dice']:.3f} |" in table
    assert "| Strict (1 refused) | – |" in table
    assert "| VoxelMorph (not run) | – |" in table


def test_fire_split_separates_eyes_and_omits_landmarks(data, tmp_path):
    training, test = split_fire_pairs(read_pairs(data / "fire/pairs.csv"))
    assert len({pair.eye for pair in training}) == 5
    assert not {pair.eye for pair in training} & {pair.eye for pair in test}
    assert not {"P01", "P06", "P07", "P33"} & {pair.name for pair in [*training, *test]}
    write_fire_tables(tmp_path, training)
    for table in (tmp_path / "fire-sa.csv", tmp_path / "fire-s.csv"):
        assert not any(pair.points for pair in read_pairs(table))
