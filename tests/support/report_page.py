"""Synthetic report rows, and a driver that uses the report page as a person does."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from common.io.encoding import write_image
from common.report.html_report import IMAGE_FILENAMES, ReportItem, write_html_report

SIZE = (400, 300)  # width and height of a synthetic image


class ReportPage:
    """`page` is Playwright's page, and `directory` holds the synthetic report."""

    def __init__(self, page, directory):
        self.page, self.directory = page, directory

    def create_item(self, name, status="registered", images=None, labels=None, **attributes):
        """Return a row, and write `images` by kind: each an array or the value of a uniform one."""
        for kind, image in (images or {}).items():
            (self.directory / name).mkdir(parents=True, exist_ok=True)
            if not isinstance(image, np.ndarray):
                image = np.full((*SIZE[::-1], 3), image, np.uint8)
            write_image(self.directory / name / IMAGE_FILENAMES[kind], image)
        layout = {"fixed_size": SIZE, "moving_size": SIZE} | attributes.pop("layout", {})
        return ReportItem(
            labels or {"pair": name},
            status,
            directory=name,
            filenames=[IMAGE_FILENAMES[kind] for kind in images or {}],
            **{"reason": "", "metrics": {}, "layout": layout} | attributes,
        )

    def open_items(self, items, fragment=""):
        write_html_report(self.directory / "report.html", "sdrn batch", items)
        self.open_file(self.directory / "report.html", fragment)

    def open_file(self, path, fragment=""):
        self.page.goto("about:blank")
        self.page.goto(path.as_uri() + fragment)

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def get_text(self, selector):
        return self.page.locator(selector).first.inner_text()

    def get_listed_names(self):
        return self.page.locator(".row .name").all_text_contents()

    def get_pane_box(self, pane_index=0):
        return self.page.locator(".pane").nth(pane_index).bounding_box()

    def wait_for_images(self):
        for placeholder in self.page.locator(".pane:visible .placeholder").all():
            expect(placeholder).to_be_empty()

    def capture_pane(self, *, wait=True):
        """Return the first pane as it appears on screen, in RGB and without its text."""
        if wait:
            self.wait_for_images()
        content = self.page.screenshot(clip=self.get_pane_box(), style=".pane p { opacity: 0 }")
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).astype(int)

    def get_center_color(self):
        image = self.capture_pane()
        return image[image.shape[0] // 2, image.shape[1] // 2].tolist()

    def get_screen_point(self, pane_index, point, size=SIZE):
        """Return where the pixel `point` of an image of `size` appears when it is fitted."""
        box = self.get_pane_box(pane_index)
        origin, extent = np.array([[box["x"], box["y"]], [box["width"], box["height"]]])
        scale = min(extent / size)
        return (origin + extent / 2 + (np.add(point, 0.5) - np.divide(size, 2)) * scale).tolist()

    def click_landmarks(self, landmarks, sizes=(SIZE, SIZE)):
        self.wait_for_images()
        for row in np.reshape(landmarks, (-1, 2, 2)):
            for pane_index, point in enumerate(row):
                self.page.mouse.click(*self.get_screen_point(pane_index, point, sizes[pane_index]))

    def drag_mouse(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def download_file(self, key):
        """Press `key`, and save the download in `directory` under its own name."""
        with self.page.expect_download() as download:
            self.press_keys(key)
        path = self.directory / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def load_review(self, content):
        """Choose a file with the bytes `content`, and return the page's message."""
        self.press_keys("Escape")
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name="Load").click()
        chooser.value.set_files({"name": "review.csv", "mimeType": "text/csv", "buffer": content})
        expect(self.page.locator("#message")).not_to_be_empty()
        return self.get_text("#message")
