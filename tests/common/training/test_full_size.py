"""The commands in docs/models.md that train the papers' networks at their published widths."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest

DOCUMENT = Path(__file__).parents[3] / "docs/models.md"
SECTION = DOCUMENT.read_text("utf-8").partition("## The full-size networks")[2].replace("\\\n", "")
# The package, the options from `--preset` to `-o`, and the parameter count in the comment.
COMMANDS = re.findall(
    r"^(\w+) train .*? (--preset .*?) +-o .*# ([\d,]+) parameters$", SECTION, re.M
)


def count_convolution_parameters(*channel_pairs):
    return sum((9 * inputs + 1) * outputs for inputs, outputs in channel_pairs)


def test_documented_parameter_counts_match_the_papers():
    vgg_blocks = [(2, 64), (64, 128), (128, 256), (256, 512), (512, 512)]
    literal = count_convolution_parameters(*vgg_blocks, (256, 2), (512, 2), (512, 2))
    context = count_convolution_parameters(*[(256, 256)] * 3)
    counts = [int(count.replace(",", "")) for *_, count in COMMANDS]
    assert counts[:2] == [literal, literal + context]
    assert [round(count, -4) for count in counts[2:]] == [2_630_000]  # FundusNet's 2.63 M


@pytest.mark.usefixtures("eager_execution")
@pytest.mark.parametrize(("name", "options", "count"), COMMANDS, ids=[c[2] for c in COMMANDS])
def test_command_builds_its_network_and_takes_a_step(
    name, options, count, run_command, pair_files, tmp_path
):
    table = tmp_path / "pairs.csv"
    table.write_text(f"fixed,moving\n{pair_files[0]},{pair_files[1]}\n")
    small_step = ["--steps=1", "--crop=32", "--batch-size=2", "--device=cpu"]

    result = run_command(name, "train", table, *options.split(), *small_step, "-o", tmp_path)

    assert result.exit_code == 0, result.output
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert f"{model.count_params():,}" == count
    layers = model.get_layer("regressor").layers
    has_normalization = any(type(x).__name__ == "LocalContrastNormalization" for x in layers)
    assert has_normalization == (name == "sdrn" and "--no-normalize" not in options)
    # The heads start at zero.
    heads = [layer for layer in layers if getattr(layer, "filters", None) == 2]
    assert any(np.any(head.kernel.numpy()) for head in heads)
