"""Time a report of 5,000 rows in Chromium, which must be on PATH.

Usage: python -m benchmarks.performance.report

A report is usable once its list is drawn and the first row's photograph is on screen. Wall time
depends on what else the machine runs, so the CPU time until then is printed too.
"""

import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import Browser, CDPSession

from benchmarks.browser import launch_chromium
from common.datasets.demo import DEMO_IMAGE_PATH
from common.io.encoding import write_image
from common.io.source_image import SourceImage
from common.jobs.input_file import compute_hash
from common.report.html_report import IMAGE_FILENAMES, ReportItem, write_html_report

ROW_COUNT = 5000
VISITS_PER_EYE = 5
IMAGE_SIZE = (2912, 2912)  # FIRE's
REPEAT_COUNT = 5
METRIC_NAMES = (  # Those of a registered pair.
    *("initialization", "verified", "matches", "overlap_share", "vessel_agreement"),
    *("agreeing_share", "folded", "estimated_error_px", "max_area_change"),
)
LAYOUT = {
    "fixed_size": IMAGE_SIZE,
    "panels": ["before", "after", "error", "area_change"],
    "bounds": [80.25, 80.25, 2750.75, 2750.75],
    "error_range_px": 7.81,
}
WAIT_UNTIL_DRAWN = """async () => {
  do await new Promise(requestAnimationFrame);
  while (!document.querySelector(".caption").textContent);
  await new Promise(requestAnimationFrame);
  return performance.now();
}"""
ACTIONS = {
    "sorting": ("sort", "metric:vessel_agreement"),
    "searching": ("filter", "registered 12"),
}
TIME_ACTION = """([id, value]) => {
  const [start, element] = [performance.now(), document.getElementById(id)];
  element.value = value;
  element.dispatchEvent(new Event("input", { bubbles: true }));
  document.body.offsetHeight; // This forces the layout.
  return performance.now() - start;
}"""


def create_items(directory: Path, *, is_series: bool) -> list[ReportItem]:
    """Return rows like a job's. Their directories are links to one that has the previews."""
    (previews := directory / "previews").mkdir()
    image = cv2.resize(SourceImage(DEMO_IMAGE_PATH).pixels, IMAGE_SIZE)
    filenames = [IMAGE_FILENAMES["fixed"], IMAGE_FILENAMES["moved"]]
    for filename in filenames:
        write_image(previews / filename, image)
    rng, items = np.random.default_rng(0), []
    for index in range(ROW_COUNT):
        (directory / f"row-{index}").symlink_to(previews)
        metrics = {name: round(rng.random(), 3) for name in METRIC_NAMES}
        item = ReportItem(
            {"pair": f"pair {index}"},
            "registered",
            "",
            metrics,
            f"row-{index}",
            filenames,
            LAYOUT,
            table_line=index + 2,
            images_hash=compute_hash(index),
            result_id=compute_hash(index, "result"),
        )
        if is_series:
            eye, visit = divmod(index, VISITS_PER_EYE)
            labels = {"eye": f"eye {eye}", "date": f"{2020 + visit}-01-01", "image": item.directory}
            item = replace(item, labels=labels, is_reference=visit == 0)
        items.append(item)
    return items


def get_cpu_seconds(session: CDPSession) -> dict[int, float]:
    """Return the CPU time of each of Chromium's processes, by its id."""
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    return {process["id"]: process["cpuTime"] for process in processes}


def time_page(browser: Browser, path: Path) -> dict[str, float]:
    """Open the page in a new context, which has no cache, and return times in ms."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        session = browser.new_browser_cdp_session()
        start_times = get_cpu_seconds(session)
        page.goto(path.as_uri(), wait_until="domcontentloaded")
        times = {"usable": page.evaluate(WAIT_UNTIL_DRAWN)}
        cpu_times = [
            1000 * (seconds - start_times.get(pid, 0))
            for pid, seconds in get_cpu_seconds(session).items()
        ]
        times |= {"CPU of the busiest process": max(cpu_times), "CPU of all": sum(cpu_times)}
        return times | {
            name: page.evaluate(TIME_ACTION, list(args)) for name, args in ACTIONS.items()
        }


def main() -> None:
    with launch_chromium() as browser:
        for command in ("batch", "series"):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "report.html")
                items = create_items(path.parent, is_series=command == "series")
                write_html_report(path, command, items)
                runs = [time_page(browser, path) for _ in range(REPEAT_COUNT)]
                medians = (
                    f"{name} {statistics.median(run[name] for run in runs):.0f} ms"
                    for name in runs[0]
                )
                print(f"{command}, {path.stat().st_size / 1e6:.1f} MB: {', '.join(medians)}")


if __name__ == "__main__":
    main()
