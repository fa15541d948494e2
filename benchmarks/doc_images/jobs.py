"""Render the images of `docs/review.md` and `docs/series.md` from the bundled photograph.

Usage: python -m benchmarks.doc_images.jobs

The first has screenshots, which need `chromium` on PATH.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import sdrn
from benchmarks.browser import launch_chromium
from common.datasets.demo import DEMO_IMAGE_PATH, synthesize_moving_image
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.io.tables import write_table
from common.report.overlay import add_caption
from common.types import Array

OUTPUT_DIRECTORY = Path(__file__).parents[2] / "docs" / "images"
PANEL_SIZE = 300  # px
VIEWPORT = {"width": 1280, "height": 720}
LANDMARKS = ((0.27, 0.3), (0.66, 0.26), (0.6, 0.75))  # as fractions of the photograph's side


def render_report_images(retina: Array, temporary_directory: Path) -> dict[str, Array]:
    """Return screenshots of a registered pair, and of a refused one with some points clicked."""
    strengths = {"month 3": 0.3, "month 6": 0.7, "month 12": 1, "month 24": 2}
    images = {name: synthesize_moving_image(retina, strength=s)[0] for name, s in strengths.items()}
    images["month 36"] = cv2.GaussianBlur(retina, None, 28)
    for name, image in (images | {"baseline": retina}).items():
        write_image(temporary_directory / f"{name}.png", image)
    rows = [(name, "baseline.png", f"{name}.png") for name in images]
    write_table(temporary_directory / "pairs.csv", ("pair", "fixed", "moving"), rows)
    sdrn.batch(temporary_directory / "pairs.csv", temporary_directory / "batch")
    with launch_chromium() as browser:
        page = browser.new_page(viewport=VIEWPORT)

        def take_screenshot() -> Array:
            page.locator(".caption:not(:empty)").first.wait_for()
            page.screenshot(path=temporary_directory / "page.png")
            return SourceImage(temporary_directory / "page.png").pixels

        page.goto((temporary_directory / "batch/report.html").as_uri())
        page.locator("#second-pane .caption:not(:empty)").wait_for()
        clicks = [(pane, point) for point in LANDMARKS for pane in page.locator(".pane").all()]
        for pane, (x, y) in clicks[:-1]:
            box = pane.bounding_box()
            side = min(box["width"], box["height"])
            page.mouse.click(
                box["x"] + box["width"] / 2 + (x - 0.5) * side,
                box["y"] + box["height"] / 2 + (y - 0.5) * side,
            )
        screenshots = {"landmarks": take_screenshot()}
        for key in ("ArrowDown", "a", "ArrowDown", "a", "v"):
            page.keyboard.press(key)
        return screenshots | {"batch": take_screenshot()}


def render_series_image(retina: Array, temporary_directory: Path) -> Array:
    lesions = np.ones(retina.shape[:2], np.float32)
    cv2.circle(lesions, (820, 560), 22, 0.65, cv2.FILLED)
    cv2.circle(lesions, (900, 860), 16, 1.4, cv2.FILLED)
    later = cv2.convertScaleAbs(retina * cv2.GaussianBlur(lesions, None, 4)[..., None])
    visits = [temporary_directory / "first.png", temporary_directory / "later.png"]
    write_image(visits[0], retina)
    write_image(visits[1], synthesize_moving_image(later)[0])
    sdrn.series(visits, temporary_directory / "series")
    panels = {
        "First visit": visits[0],
        "Later, with two drawn spots": visits[1],
        "change.png": temporary_directory / "series/later/change.png",
    }
    return np.hstack([add_caption(_load_panel(path), title) for title, path in panels.items()])


def _load_panel(path: Path) -> Array:
    return cv2.resize(
        SourceImage(path).pixels, (PANEL_SIZE, PANEL_SIZE), interpolation=cv2.INTER_AREA
    )


def main() -> None:
    retina = SourceImage(DEMO_IMAGE_PATH).pixels
    with tempfile.TemporaryDirectory() as temporary_directory:
        images = render_report_images(retina, Path(temporary_directory))
        images["series"] = render_series_image(retina, Path(temporary_directory))
    for name, image in images.items():
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        cv2.imwrite(str(OUTPUT_DIRECTORY / f"{name}.jpg"), bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main()
