"""Plots. They avoid pyplot, so they need no display and change no global state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common.types import Array


def plot_success_curves(path: Path, errors: Mapping[str, Array], max_error: float) -> None:
    """Plot each group's fraction of pairs with an error below a threshold, up to `max_error` px."""
    figure, (axes,) = _create_figure(1)
    thresholds = np.linspace(0, max_error, 501)
    for name, values in errors.items():
        success_fractions = (values[:, None] < thresholds).mean(axis=0)
        axes.plot(
            thresholds, success_fractions, label=f"{name} ({len(values)} pairs)".replace("$", r"\$")
        )
    axes.set(xlabel="Landmark error below (px)", ylabel="Fraction of pairs", xlim=(0, max_error))
    axes.set_ylim(0, 1.02)
    axes.legend(loc="lower right")
    figure.savefig(path, metadata={"Software": None})


def plot_history(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    """Plot the losses and the validation NCC of a training run against the step."""
    figure, panels = _create_figure(2)
    curves = {"Loss": ("loss", "validation_loss"), "Validation NCC": ("before", "after")}
    for axes, (label, names) in zip(panels, curves.items(), strict=True):
        for name in names:
            steps, values = zip(*((row["step"], row[name]) for row in history), strict=True)
            axes.plot(steps, values, ".-", label=name.replace("_", " "))
        axes.set(xlabel="Step", ylabel=label)
        axes.legend()
    figure.savefig(path, metadata={"Software": None})


def _create_figure(panel_count: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5 * panel_count, 4), dpi=120, layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    for axes in panels:
        axes.grid(alpha=0.3)
    return figure, panels
