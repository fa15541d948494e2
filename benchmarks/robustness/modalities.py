"""Simulate other imaging modalities from a color photograph, without moving any pixel.

`simulate_modality(photograph, name, rng)` takes an RGB uint8 array and a key of `MODALITIES`.

The simulation works on whole images, before preprocessing. It shares no code and no texture
generator with the training augmentation, so it measures whether the weights generalize.
Lengths are fractions of the field of view's width.
"""

from typing import NamedTuple

import cv2
import numpy as np

from common.preprocessing.field_of_view import detect_field_of_view

MAX_VESSEL_WIDTH = 0.025
VESSEL_PERCENTILES = (75, 98)  # of the top-hat response, which map to vessel opacities of 0 and 1


class Retina(NamedTuple):
    """float32 planes: the green channel with a mean of 1, the vessels from 0 to 1, and the mask."""

    green: np.ndarray
    vessels: np.ndarray
    mask: np.ndarray
    width: float


def simulate_modality(photograph, name, rng):
    """Return `photograph` as a uint8 grayscale image of the modality `name`, after JPEG."""
    retina = _analyze_photograph(photograph)
    image = np.clip(255 * MODALITIES[name](retina, rng), 20, 255) * retina.mask
    encoded = cv2.imencode(".jpg", image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)


def simulate_late_angiogram(retina, rng):
    """Return bright vessels on a mottled choroidal flush, with leakage."""
    flush = 0.3 + 0.04 * _generate_noise(retina, 0.006, rng)
    flush += 0.05 * _generate_noise(retina, 0.05, rng) + 0.07 * _draw_capillaries(retina, rng)
    image = flush + 0.4 * _blur(retina, retina.vessels**0.7, 0.001)
    leakage = _blur(retina, _draw_patches(retina, 12, 0.035, rng), 0.005)
    return image + leakage * (0.9 - image) + 0.025 * _generate_noise(retina, 0.0007, rng)


def simulate_early_angiogram(retina, rng):
    """Return an angiogram in which about a quarter of the vessels are still unfilled and dark."""
    filling = np.tanh(4 * (_generate_noise(retina, 0.025, rng) + 0.7))
    flush = 0.4 + 0.07 * np.tanh(2 * _generate_noise(retina, 0.02, rng))
    noise = 0.025 * _generate_noise(retina, 0.0007, rng)
    return flush + retina.vessels * (0.08 + 0.27 * filling) + noise


def simulate_indocyanine_angiogram(retina, rng):
    """Return bright retinal vessels over choroidal vessels that no photograph shows."""
    choroid = _blur(retina, _draw_curves(retina, 110, 0.008, 0.25, rng), 0.002)
    vessels = _blur(retina, retina.vessels, 0.0015)
    return 0.25 + 0.18 * choroid + 0.38 * vessels + 0.02 * _generate_noise(retina, 0.0007, rng)


def simulate_autofluorescence(retina, rng):
    """Return a noisy image with dark vessels, and dark patches of atrophy with bright borders."""
    atrophy = _draw_patches(retina, 6, 0.045, rng)
    border = _blur(retina, atrophy, 0.008) * (1 - atrophy)
    image = 0.5 + 0.3 * border + 0.03 * _generate_noise(retina, 0.004, rng)
    image *= (1 - 0.5 * _blur(retina, retina.vessels, 0.0012)) * (1 - 0.7 * atrophy)
    return image + 0.05 * _generate_noise(retina, 0.0007, rng)


def simulate_infrared(retina, rng):
    """Return a scanning-laser image with speckle, and a central reflex on its wide vessels."""
    reflex = np.clip(4 * (_blur(retina, retina.vessels, 0.0025) - 0.7), 0, 1)
    image = 0.5 * _blur(retina, retina.green, 0.03) ** 0.3 * (1 - 0.35 * retina.vessels)
    image += 0.25 * reflex + 0.035 * _generate_noise(retina, 0.005, rng)
    return image * _blur(retina, rng.gamma(30, 1 / 30, image.shape).astype(np.float32), 0.0006)


def simulate_oct_angiogram(retina, rng):
    """Return saturated vessels in a dense capillary bed, with speckle and motion lines."""
    flow = np.maximum(np.minimum(1.6 * retina.vessels, 1), 0.55 * _draw_capillaries(retina, rng))
    flow[rng.random(len(flow)) < 0.015] += 0.35
    speckle = rng.gamma(8, 1 / 8, flow.shape).astype(np.float32)
    return _blur(retina, (0.15 + 0.65 * flow) * speckle, 0.0008)


def simulate_ultra_widefield(retina, rng):
    """Return the posterior pole at a third of the resolution, with choroid and lashes."""
    choroid = _blur(retina, _draw_curves(retina, 110, 0.008, 0.25, rng), 0.003)
    image = 0.45 * np.sqrt(retina.green) * (1 - 0.1 * retina.vessels + 0.04 * choroid)
    lashes = _blur(retina, _draw_curves(retina, 80, 0.006, 0.04, rng), 0.003)
    image *= 1 - 0.6 * lashes * np.linspace(-1.5, 1, len(image), dtype=np.float32).clip(0)[:, None]
    scale = 240 / retina.width
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    small += 0.006 * rng.standard_normal(small.shape, np.float32)
    return cv2.resize(small, image.shape[::-1], interpolation=cv2.INTER_CUBIC)


MODALITIES = {
    "late_angiogram": simulate_late_angiogram,
    "early_angiogram": simulate_early_angiogram,
    "indocyanine_angiogram": simulate_indocyanine_angiogram,
    "autofluorescence": simulate_autofluorescence,
    "infrared": simulate_infrared,
    "oct_angiogram": simulate_oct_angiogram,
    "ultra_widefield": simulate_ultra_widefield,
}


def _analyze_photograph(photograph):
    field_of_view = detect_field_of_view(photograph)
    mask, width = field_of_view.make_mask(), field_of_view.width
    green = cv2.GaussianBlur(photograph[..., 1].astype(np.float32) + 1, None, width / 900)
    kernel = cv2.getStructuringElement(cv2.MORPH_RECT, (int(MAX_VESSEL_WIDTH * width) | 1,) * 2)
    darkness = 1 - green / cv2.morphologyEx(green, cv2.MORPH_CLOSE, kernel)
    low, high = map(float, np.percentile(darkness[mask > 0], VESSEL_PERCENTILES))
    vessels = np.clip((darkness - low) / (high - low), 0, 1) * cv2.erode(mask, kernel)
    return Retina(green / green[mask > 0].mean(), vessels, mask.astype(np.float32), width)


def _blur(retina, plane, sigma):
    return cv2.GaussianBlur(plane, None, sigma * retina.width)


def _generate_noise(retina, sigma, rng):
    """Return Gaussian-filtered noise with a deviation of 1, computed at a reduced size."""
    factor = max(1, sigma * retina.width / 2)
    shape = [int(n / factor) + 1 for n in retina.mask.shape]
    noise = _blur(retina, rng.standard_normal(shape, np.float32), sigma / factor)
    return cv2.resize(noise / noise.std(), retina.mask.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _draw_capillaries(retina, rng):
    """Return the edges of a Voronoi diagram whose cells are about 1.4% of the width across."""
    is_empty = rng.random(retina.mask.shape) > (0.014 * retina.width) ** -2
    labels = cv2.distanceTransformWithLabels(is_empty.view(np.uint8), cv2.DIST_L2, 3)[1]
    gradient = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2)))
    return _blur(retina, np.float32(gradient > 0), 0.0007)


def _draw_curves(retina, count, max_thickness, tortuosity, rng):
    """Return `count` random walks. `tortuosity` is the deviation of each turn, in radians."""
    plane = np.zeros_like(retina.mask)
    for _ in range(count):
        angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, tortuosity, 30))
        offsets = np.cumsum(0.012 * retina.width * np.exp(1j * angles)).view(float).reshape(-1, 2)
        points = rng.uniform(0, plane.shape[::-1]) + offsets
        thickness = max(1, round(rng.uniform(0.4, 1) * max_thickness * retina.width))
        cv2.polylines(plane, [points.astype(np.int32)], False, rng.uniform(0.5, 1), thickness)
    return plane


def _draw_patches(retina, count, max_radius, rng):
    plane = np.zeros_like(retina.mask)
    for _ in range(count):
        center = rng.uniform(0.2, 0.8, 2) * plane.shape[::-1]
        diameters = 2 * rng.uniform(0.3, 1, 2) * max_radius * retina.width
        cv2.ellipse(plane, (center, diameters, rng.uniform(0, 180)), 1, -1)
    return _blur(retina, plane, 0.001)
