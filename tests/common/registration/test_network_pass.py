import numpy as np
import pytest

from common.registration.network_pass import UpdatePredictor


@pytest.mark.parametrize(("bias", "expected_call_count"), [(0, 4), (0.1, 6)])
def test_backward_call_is_skipped_only_for_a_network_without_bias(bias, expected_call_count):
    calls = []

    def network(inputs):
        calls.append(inputs)
        return np.repeat(inputs["moving"] - inputs["fixed"], 2, axis=-1) + bias

    predictor = UpdatePredictor(network)
    fixed, moved = np.ones((64, 32), np.float32), np.full((64, 32), 1.5, np.float32)
    for _ in range(3):
        np.testing.assert_allclose(predictor(fixed, moved, 2), np.ones((16, 8, 2)), rtol=1e-6)
    assert len(calls) == expected_call_count
