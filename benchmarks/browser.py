"""Starting the Chromium on PATH under Playwright, with its own network traffic turned off."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

CHROMIUM_FLAGS = ("--disable-quic", "--no-pings", "--host-resolver-rules=MAP * ~NOTFOUND")


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    if not (executable := shutil.which("chromium")):
        raise FileNotFoundError("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser
