"""Images with content that is not retina, generated from a photograph."""

import cv2
import numpy as np


def make_infrared_view(photograph, side=496):
    """Return the center of a photograph in gray, without a border."""
    margin = len(photograph) // 5
    green = photograph[margin:-margin, margin:-margin, 1]
    return cv2.cvtColor(cv2.resize(green, (side, side)), cv2.COLOR_GRAY2RGB)


def make_b_scan(height, width, seed=0, curvature=0.3, noise_floor=12):
    """Return curved, speckled layers with a foveal pit and the shadows of vessels."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[0 : 1 : height * 1j, -0.5 : 0.5 : width * 1j]
    depth = y - 0.45 + curvature * x**2 - rng.uniform(-0.1, 0.1) * x
    profile = np.interp(
        depth,
        (-0.16, -0.15, -0.13, -0.09, -0.06, -0.04, -0.02, 0, 0.02, 0.04, 0.25),
        (0, 190, 90, 130, 60, 120, 40, 230, 230, 100, 0),
    )
    profile *= depth > -0.16 + 0.1 * np.exp(-((x / 0.06) ** 2))
    profile[:, rng.integers(0, width - 4, (8, 1)) + np.arange(4)] *= 0.6
    speckled = (profile + noise_floor) * rng.gamma(10, 0.1, profile.shape)
    return cv2.cvtColor(speckled.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def draw_scan_lines(view, color=(0, 255, 0), pattern="raster", line_count=25):
    view, side = view.copy(), len(view)
    low, high, center = side // 6, side - side // 6, side // 2
    if pattern == "radial":
        for angle in np.linspace(0, np.pi, 6, endpoint=False):
            offset = np.rint((high - center) * np.array([np.cos(angle), np.sin(angle)])).astype(int)
            cv2.line(view, center - offset, center + offset, color, 1, cv2.LINE_AA)
        return view
    for y in np.linspace(low, high, line_count).astype(int).tolist():
        cv2.line(view, (low, y), (high, y), color)
    return cv2.rectangle(view, (low, low), (high, high), color)


def make_oct_export(view, b_scan, layout="right", gap=0, background=0):
    """Return `view` beside or above `b_scan`, over a footer with text, and the view's `x, y`."""
    height, width = view.shape[:2]
    view_origin, scan_origin = {
        "right": ((0, 0), (width + gap, 0)),
        "left": ((b_scan.shape[1] + gap, 0), (0, 0)),
        "below": ((0, 0), (0, height + gap)),
    }[layout]
    panels = [(view, np.add(view_origin, gap)), (b_scan, np.add(scan_origin, gap))]
    right, bottom = np.max([origin + panel.shape[1::-1] for panel, origin in panels], axis=0)
    export = np.full((bottom + 100, right + gap, 3), background, np.uint8)
    for panel, (x, y) in panels:
        export[y : y + panel.shape[0], x : x + panel.shape[1]] = panel
    cv2.putText(export, "IR 30 ART + OCT 30 Q: 31", (10, bottom + 60), 0, 0.7, (128,) * 3, 2)
    return export, panels[0][1]


def _make_cap_opacity(shape, depth, angle, softness):
    """Return 1 beyond an arc that lies `depth` of the image's height from its edge."""
    y, x = np.mgrid[-0.5 : 0.5 : shape[0] * 1j, -0.5 : 0.5 : shape[1] * 1j]
    z = (x + 1j * y) * np.exp(1j * np.radians(angle))
    return np.clip(0.5 + (depth - 0.5 + 0.3 * z.real**2 - z.imag) / softness, 0, 1)


def blend_color(photograph, color, opacity):
    """Return the blend inside the aperture, and where the opacity is above 0.9 there."""
    opacity = opacity * (photograph.max(axis=2) > 20)
    blended = photograph + opacity[..., None] * (np.asarray(color, float) - photograph)
    return blended.clip(0, 255).round().astype(np.uint8), opacity > 0.9


def add_eyelid(photograph, color=(205, 150, 120), depth=0.3, angle=0, softness=0.01, texture=0.0):
    noise = np.random.default_rng(0).standard_normal(photograph.shape[:2])
    shading = cv2.GaussianBlur(noise, None, len(photograph) / 150)
    skin = np.multiply.outer(1 + texture * (shading / shading.std() + noise / 2), color)
    opacity = _make_cap_opacity(photograph.shape, depth, angle, softness)
    return blend_color(photograph, skin, opacity)


def add_lashes(photograph, count=14, start=0.0, length=0.3, seed=0):
    """Draw dark, curved strokes downward from `start` of the image's height."""
    rng, side = np.random.default_rng(seed), len(photograph)
    opacity, t = np.zeros(photograph.shape[:2], np.float32), np.linspace(0, 1, 20)
    for x in np.linspace(0.25, 0.75, count):
        xs = x + (x - 0.5) * 0.3 * t**2 + rng.uniform(-0.02, 0.02) * t
        ys = start + length * rng.uniform(0.7, 1) * t
        points = (np.column_stack([xs, ys]) * side).astype(np.int32)
        cv2.polylines(opacity, [points], False, 1.0, max(2, side // 120))
    return blend_color(photograph, (20, 10, 8), cv2.GaussianBlur(opacity, None, side / 700))


def add_spot(photograph, color, center, radius, softness=0.01):
    """Paint a disc. `center`, `radius` and `softness` are fractions of the image's height."""
    y, x = np.indices(photograph.shape[:2]) / len(photograph)
    distance = np.hypot(x - center[0], y - center[1])
    return blend_color(photograph, color, np.clip(0.5 + (radius - distance) / softness, 0, 1))
