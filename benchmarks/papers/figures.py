"""The papers' figures for each method. They show FIRE's images, so they aren't committed."""

import cv2
import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers.methods import load_cached_image
from common.io.encoding import write_image
from common.preprocessing.image import resize_full_image
from common.report.overlay import add_caption, compose_green_magenta
from fundusnet.cca import postprocess_vessel_map
from fundusnet.method import compute_vessel_maps
from sdrn.method import compute_vessel_maps as compute_line_maps

PANEL_SIZE = 384  # px
GRID_STEP = 16  # px of a panel
GRID_COLOR = (0, 255, 255)
SQUARE_SIZE = 48  # px
CHECKERBOARD_ZOOM = 2  # a checkerboard shows the center, enlarged by this factor


def plot_pair_metrics(path, rows_by_name):
    """Plot SDRN's figures 4 and 6, with the landmark error added."""
    labels = {"dice": "Dice", "vessel_accuracy": "PA, vessels", "rmse": "RMSE (px at 256)"}
    figure = Figure(figsize=(11, 9), dpi=110, layout="constrained")
    for axes, (key, label) in zip(figure.subplots(3, sharex=True), labels.items(), strict=True):
        for (name, rows), marker in zip(rows_by_name.items(), "xo^vsD<>P*", strict=False):
            values = [row.get(key, np.nan) for row in rows]
            axes.plot([row["pair"] for row in rows], values, marker, label=name, alpha=0.8)
        axes.set(ylabel=label, yscale="log" if key == "rmse" else "linear")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path)


def write_montage(path, render, results, names, pairs):
    """Write a row for each pair and a column for each method. A refused pair is a black panel."""

    def render_panel(name, pair):
        transform = results.load_transform(name, pair)
        if not transform:
            return add_caption(
                np.zeros((PANEL_SIZE, PANEL_SIZE, 3), np.uint8), f"{pair.name}: {name}, refused"
            )
        image = render(*map(load_cached_image, pair.get_image_paths()), transform)
        image = cv2.resize(image, (PANEL_SIZE, PANEL_SIZE), interpolation=cv2.INTER_AREA)
        return add_caption(image, f"{pair.name}: {name}")

    write_image(
        path, np.vstack([np.hstack([render_panel(n, pair) for n in names]) for pair in pairs])
    )


def render_deformed_grid(fixed, moving, transform):
    """Render SDRN's figures 5 and 8: the moving image, overlaid with a grid and then warped."""
    grid_image = _resize_to_uint8(moving, PANEL_SIZE)
    grid_image[GRID_STEP // 2 :: GRID_STEP] = grid_image[:, GRID_STEP // 2 :: GRID_STEP] = (
        GRID_COLOR
    )
    return transform.resize((PANEL_SIZE, PANEL_SIZE), (PANEL_SIZE, PANEL_SIZE)).warp(grid_image)


def render_checkerboard(fixed, moving, transform):
    """Render SDRN's figure 9, in which an aligned vessel is continuous across the squares."""
    size = CHECKERBOARD_ZOOM * PANEL_SIZE
    moved = transform.resize((size, size), (size, size)).warp(_resize_to_uint8(moving, size))
    odd = (np.indices((size, size)) // SQUARE_SIZE).sum(axis=0) % 2
    center = slice((size - PANEL_SIZE) // 2, (size + PANEL_SIZE) // 2)
    return np.where(odd[..., None], moved, _resize_to_uint8(fixed, size))[center, center]


def render_line_overlay(fixed, moving, transform):
    """Render SDRN's figure 9: the two vessel maps that its Dice compares."""
    return compose_green_magenta(*compute_line_maps(fixed, moving, transform))


def render_wavelet_overlay(fixed, moving, transform):
    """Render FundusNet's figure 1: B_Ref in green and B_Trans in magenta."""
    reference, moved = compute_vessel_maps(fixed, moving, transform)
    return compose_green_magenta(reference, postprocess_vessel_map(moved))


def _resize_to_uint8(image, size):
    return cv2.convertScaleAbs(resize_full_image(image, size), alpha=255)
