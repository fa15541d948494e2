from contextlib import suppress

import numpy as np
import pytest

from common.errors import InputError
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform

DAMAGED_MESSAGE = "t.npz: not a transform file, or a damaged one"


@pytest.fixture
def path(tmp_path):
    fixed, moving = FieldOfView.from_shape((40, 60)), FieldOfView.from_shape((50, 70))
    shift = Transform.from_function(fixed, moving, lambda points: points + [3, 4], cells=(2, 2))
    shift.save(tmp_path / "t.npz")
    return tmp_path / "t.npz"


def rewrite_archive(path, **changes):
    with np.load(path) as stored:
        arrays = {**stored, **changes}
    np.savez_compressed(path, **{key: value for key, value in arrays.items() if value is not None})


def test_corrupt_byte_is_rejected_or_has_no_effect(path):
    data, harmless_count = path.read_bytes(), 0
    for index in range(0, len(data), 5):
        path.write_bytes(data[:index] + bytes([data[index] ^ 0x81]) + data[index + 1 :])
        with suppress(InputError):
            transform = Transform.load(path)
            assert (transform.fixed.shape, transform.moving.shape) == ((40, 60), (50, 70))
            np.testing.assert_allclose(transform.map_points([[13, 24]]), [[10, 20]], atol=1e-4)
            harmless_count += 1
    assert 0 < harmless_count < len(data) / 10


@pytest.mark.parametrize("length", [0, 3, 500, -10])
def test_truncated_file_is_rejected(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=DAMAGED_MESSAGE):
        Transform.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"grid": None},
        {"grid": np.full((4, 4, 2), np.nan)},
        {"grid": np.zeros((4, 4, 3))},
        {"grid": np.zeros((1100, 1000, 2))},
        {"format_version": None},
        {"global_grid": None},
        {"global_grid": np.ones((2, 2))},
        {"fixed_exclusion_mask": np.ones((4, 4))},
        {"moving_orientation": 9},
        {"format_version": np.inf},
        {"fixed_shape": [0, 60]},
        {"fixed_shape": [10**6, 60]},
        {"moving_outline": np.zeros((0, 2))},
        {"inverted": [True, False]},
    ],
)
def test_invalid_arrays_are_rejected(path, changes):
    rewrite_archive(path, **changes)
    with pytest.raises(InputError, match=DAMAGED_MESSAGE):
        Transform.load(path)


def test_load_does_not_unpickle(path, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    rewrite_archive(path, grid=np.array([Touch()]))
    with pytest.raises(InputError, match=DAMAGED_MESSAGE):
        Transform.load(path)
    assert not (tmp_path / "ran").exists()


def test_newer_format_is_reported_before_contents_are_validated(path):
    rewrite_archive(path, format_version=3, grid=None)
    with pytest.raises(InputError, match="t.npz: a transform in format 3, newer than .* upgrade"):
        Transform.load(path)


def test_missing_file_is_reported_as_missing(tmp_path):
    with pytest.raises(InputError, match="absent.npz: No such file"):
        Transform.load(tmp_path / "absent.npz")
