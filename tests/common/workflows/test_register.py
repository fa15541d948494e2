import json

import cv2
import numpy as np
import pytest

from common.io.source_image import SourceImage

RESULT_FILE_NAMES = {"registered.png", "overlap.png", "overlay.png", "transform.npz", "result.json"}


def compute_mean_error(transform, landmarks):
    return np.linalg.norm(transform.map_points(landmarks[:, 2:]) - landmarks[:, :2], axis=1).mean()


def test_network_recovers_known_motion_better_than_global_alignment(package, known_pair, landmarks):
    result = package.register(*known_pair[:2])
    global_result = package.register(*known_pair[:2], global_only=True)
    assert compute_mean_error(result.transform, landmarks) < 0.25
    assert compute_mean_error(result.transform, landmarks) < 0.5 * compute_mean_error(
        global_result.transform, landmarks
    )


def test_moved_image_has_fixed_shape_and_moving_colors(package, known_pair):
    fixed, moving, truth = known_pair
    result = package.register(fixed[:701, :713], cv2.resize(moving, (997, 997)))
    assert result.moved.shape == (701, 713, 3) and result.overlap.shape == (701, 713)
    difference = result.moved.astype(int) - truth.warp(moving)[:701, :713]
    assert np.abs(difference[result.overlap]).mean() < 1
    assert result.overlap[350, 350] and not result.overlap[5, 5]


def test_mutating_input_array_does_not_change_result(package, known_pair):
    moving = known_pair[1].copy()
    result = package.register(known_pair[0], moving)
    moving[:] = 0
    assert result.moved.mean() > 50


def test_prepare_returns_aligned_batch_of_one(package, known_pair):
    inputs = package.prepare(*known_pair[:2]).inputs
    assert set(inputs) == {"fixed", "moving"}
    for image in inputs.values():
        assert image.dtype == np.float32 and image.shape[::3] == (1, 1)
        assert image.shape[1] % 32 == image.shape[2] % 32 == 0
    assert np.corrcoef(inputs["fixed"].ravel(), inputs["moving"].ravel())[0, 1] > 0.7


def test_register_writes_all_result_files(package, cli, pair_files, landmarks, tmp_path):
    fixed, moving, _ = pair_files
    outcome = cli("register", fixed, moving, "-o", tmp_path)
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    assert outcome.stdout.startswith("registered")
    assert {path.name for path in tmp_path.iterdir()} == RESULT_FILE_NAMES
    record = json.loads((tmp_path / "result.json").read_text())
    assert record == {
        "status": "registered",
        "reason": None,
        **package.register(fixed, moving).quality,
    }
    assert list(record)[:2] == ["status", "reason"]
    transform = package.Transform.load(tmp_path / "transform.npz")
    assert compute_mean_error(transform, landmarks) < 0.25
    written = SourceImage(tmp_path / "registered.png").pixels
    np.testing.assert_array_equal(written, transform.warp(SourceImage(moving).pixels))


def test_overlay_is_colored_before_and_white_after_registration(package, known_pair, tmp_path):
    package.register(*known_pair[:2], tmp_path)
    overlay = SourceImage(tmp_path / "overlay.png").pixels
    before, after, _, area_change = np.hsplit(overlay[200:550].astype(int), 4)
    color_differences = [
        np.abs(panel[:, 150:550, 0] - panel[:, 150:550, 1]).mean() for panel in (before, after)
    ]
    assert color_differences[1] < color_differences[0] / 4
    # The pair's local motion enlarges one side, which is red, and shrinks the other, which is blue.
    redness = area_change[..., 0] - area_change[..., 2]
    assert redness.min() < -20 and redness.max() > 20


def test_rejection_replaces_result_only_with_overwrite_and_removes_images(
    cli, pair_files, tmp_path
):
    fixed, moving, other = pair_files
    cli("register", fixed, moving, "-o", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    without_overwrite = cli("register", fixed, other, "-o", tmp_path)
    assert without_overwrite.exit_code == 1 and "--overwrite" in without_overwrite.stderr
    assert {path.name for path in tmp_path.iterdir()} == RESULT_FILE_NAMES | {"notes.txt"}

    outcome = cli("register", fixed, other, "-o", tmp_path, "--overwrite")
    assert (
        outcome.exit_code == 3
        and outcome.stderr.count("\n") == 1
        and "different eyes" in outcome.stderr
    )
    assert {path.name for path in tmp_path.iterdir()} == {"result.json", "notes.txt"}
    record = json.loads((tmp_path / "result.json").read_text())
    assert record["status"] == "refused" and record["vessel_agreement"] < 0.25


def test_input_file_is_never_overwritten(cli, pair_files, tmp_path):
    cli("register", *pair_files[:2], "-o", tmp_path)
    outcome = cli(
        "register", pair_files[0], tmp_path / "registered.png", "-o", tmp_path, "--overwrite"
    )
    assert outcome.exit_code == 1 and "is an input" in outcome.stderr


def test_demo_registers_bundled_image(cli, tmp_path):
    assert cli("demo", "-o", tmp_path).exit_code == 0
    assert json.loads((tmp_path / "result.json").read_text())["vessel_agreement"] > 0.8


def test_missing_argument_is_usage_error(cli, pair_files):
    assert cli("register", pair_files[0]).exit_code == 2


def test_unknown_preset_error_lists_valid_presets(package, known_pair):
    with pytest.raises(package.InputError, match="default or paper, got 'best'"):
        package.register(*known_pair[:2], preset="best")
