import numpy as np
import pytest

import sdrn

TOLERANCE_PX = 1e-3
VARIANTS = pytest.mark.parametrize("variant", ["plain", "inverted"])


@VARIANTS
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_transform_maps_points_as_when_stored(variant, is_saved_again, expected):
    transform = sdrn.Transform.load(f"transforms/{variant}.npz")
    if is_saved_again:
        transform.save("copy.npz")
        transform = sdrn.Transform.load("copy.npz")
    stored = expected["transforms"][variant]

    for direction, key in [(transform, "points"), (transform.inverse(), "inverse_points")]:
        mapped_points = direction.map_points(expected["points"])
        np.testing.assert_allclose(mapped_points, stored[key], atol=TOLERANCE_PX)
    assert list(transform.overlap().shape) == stored["overlap_shape"]
    assert transform.overlap().sum() == pytest.approx(stored["overlap_area"], rel=1e-4)


@VARIANTS
def test_apply_command_opens_transform(variant, cli, expected):
    np.savetxt("points.csv", expected["points"], delimiter=",", header="x,y", comments="")

    result = cli("apply", f"transforms/{variant}.npz", "points.csv", "-o", "moved.csv")

    assert result.exit_code == 0, result.output
    mapped_points = np.loadtxt("moved.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    stored_points = expected["transforms"][variant]["points"]
    np.testing.assert_allclose(mapped_points, stored_points, atol=TOLERANCE_PX)
