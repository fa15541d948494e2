import pickle

import numpy as np

import sdrn

MAX_OVERHEAD_BYTES = 1_500_000  # two control point grids and the per-cell error map


def test_pickled_result_is_small_and_usable(known_pair, landmarks):
    fixed, moving, _ = known_pair
    result = sdrn.register(fixed, moving)
    # The arrays are read first, so that they are cached when the result is pickled.
    expected_arrays = {name: getattr(result, name) for name in ("moved", "overlap", "error")}
    data = pickle.dumps(result)
    assert len(data) < moving.nbytes + MAX_OVERHEAD_BYTES

    restored = pickle.loads(data)
    assert restored.quality == result.quality
    for name, expected in expected_arrays.items():
        np.testing.assert_array_equal(getattr(restored, name), expected)
    mapped = restored.transform.map_points(landmarks[:, 2:])
    np.testing.assert_allclose(mapped, landmarks[:, :2], atol=1)
