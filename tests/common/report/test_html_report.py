"""The report page in Chromium. The tests skip if `chromium` is not on PATH."""

import csv
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import sdrn
from benchmarks.browser import launch_chromium
from common.io.encoding import write_image
from common.io.landmarks import read_landmarks
from common.io.review import read_review
from common.report.html_report import ASSETS_DIRECTORY, SCRIPT_NAMES
from tests.support.fake_models import predict_zero_field
from tests.support.report_page import SIZE, ReportPage

TIMEOUT_MS = 60_000
MARKUP = "</script><i>$title</i><img src=x onerror=alert(1)>"
PAIR_IMAGES = {"fixed": 80, "moved": 200}
REFUSAL_IMAGES = {"fixed": 80, "moving": 120}
TRIANGLE = [[50, 40, 60, 45], [350, 60, 340, 70], [200, 250, 190, 260]]


@pytest.fixture(scope="module")
def browser_page():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as browser:
        page = browser.new_context().new_page()
        page.set_default_timeout(TIMEOUT_MS)
        yield page


@pytest.fixture
def report(browser_page, tmp_path):
    """Fail the test if the page threw or requested a remote URL. The flicker starts paused."""
    browser_page.set_viewport_size({"width": 1024, "height": 768})
    browser_page.emulate_media(reduced_motion="reduce")
    errors, urls = [], []
    listeners = {"pageerror": lambda error: errors.append(error)}
    listeners["request"] = lambda request: urls.append(request.url)
    for event, listener in listeners.items():
        browser_page.on(event, listener)
    yield ReportPage(browser_page, tmp_path)
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    assert not errors
    assert all(url.startswith(("file:", "data:", "blob:")) for url in urls)


@pytest.fixture
def mixed_items(report):
    return [
        report.create_item("good", metrics={"estimated_error_px": 0.4, "overlap_share": 0.7}),
        report.create_item("left eye", "refused", reason="the vessels don't agree"),
        report.create_item("doubtful", metrics={"estimated_error_px": 2, "overlap_share": 0.9}),
        report.create_item("clicked", "unverified", metrics={"estimated_error_px": 10.5}),
        report.create_item("Zoë/1", "error", reason=MARKUP, labels={"pair": MARKUP}),
    ]


@pytest.fixture
def visit_items(report):
    def create_visit(eye, year, status="registered", images=None, **attributes):
        labels = {"eye": eye, "date": f"{year}-01-01", "image": f"v{year}"}
        return report.create_item(f"{eye}/v{year}", status, images, labels, **attributes)

    metrics = {"estimated_error_px": 1, "vessel_agreement": 0.9}
    return [
        create_visit("A", 2020, images={"moved": 50}, is_reference=True, mm_per_px=0.01),
        create_visit("A", 2021, "refused", {"moving": 75}, reason="long reason " * 40),
        create_visit("A", 2022, images={"moved": 100, "change": 245}, metrics=metrics),
        create_visit("A", 2023, "unverified", {"moved": 150}, metrics=metrics),
        create_visit("B", 2018, images={"moved": 220}, is_reference=True),
        create_visit("B", 2019, "error"),
    ]


def test_every_script_is_inlined():
    assert {path.stem for path in (ASSETS_DIRECTORY / "scripts").iterdir()} == set(SCRIPT_NAMES)


def test_list_shows_failures_first_with_reasons_as_text(report, mixed_items):
    report.open_items(mixed_items)
    assert report.get_listed_names() == [MARKUP, "left eye", "clicked", "doubtful", "good"]
    assert "refused · the vessels don't agree" in report.get_text("#list")
    assert report.get_text("#name") == MARKUP
    assert report.get_text("#reason") == f"error: {MARKUP}"
    assert report.page.locator("i, img").count() == 0


def test_list_sorts_and_filters(report, mixed_items):
    report.open_items(mixed_items)
    page = report.page
    page.get_by_label("Sort by").select_option(label="By estimated error")
    assert report.get_listed_names()[:3] == ["good", "doubtful", "clicked"]
    page.get_by_label("Reverse the order").click()
    assert report.get_listed_names()[:3] == ["clicked", "doubtful", "good"]
    page.get_by_label("Status").select_option("unverified")
    assert report.get_listed_names() == ["clicked"]
    assert report.get_text("#status") == "unverified"
    page.get_by_label("Search").fill("vessels LEFT")
    expect(page.get_by_text("No row matches")).to_be_visible()
    page.get_by_label("Status").select_option("")
    assert report.get_listed_names() == ["left eye"]
    report.press_keys("Escape", "r")
    page.get_by_label("Search").fill("")
    page.get_by_label("Verdict").select_option("reject")
    assert report.get_listed_names() == ["left eye"]


def test_shortcuts_work_after_using_a_control_by_mouse(report, mixed_items):
    report.open_items(mixed_items)
    report.page.get_by_label("Then next").check()
    report.page.get_by_label("Verdict").dispatch_event("pointerdown")
    report.page.get_by_label("Verdict").focus()
    report.page.get_by_label("Verdict").select_option("none")
    report.press_keys("a", "r")
    assert report.get_text("#name") == "clicked"
    verdicts = read_review(report.download_file("Control+s"), ["Zoë/1", "left eye"])
    assert verdicts == {"Zoë/1": "accept", "left eye": "reject"}


def test_link_selects_its_row_through_any_filter(report, mixed_items):
    report.open_items(mixed_items, "#doubtful")
    assert report.get_text("#name") == "doubtful"
    assert "mean expected misalignment" in report.get_text("#metrics")
    link = report.page.locator(".row").first.get_attribute("href")
    report.page.get_by_label("Search").fill("good")
    report.page.wait_for_url("**#good")
    report.page.goto(report.page.url.replace("#good", link))
    expect(report.page.locator("#name")).to_have_text(MARKUP)
    assert len(report.get_listed_names()) == len(mixed_items)


def test_large_list_renders_few_rows_and_is_one_tab_stop(report):
    item = report.create_item("p", metrics={"vessel_agreement": float("nan")})
    report.open_items([replace(item, labels={"pair": f"p{index}"}) for index in range(5000)])
    report.press_keys("End", "ArrowUp")
    assert len(report.get_listed_names()) < 60
    expect(report.page.get_by_role("listbox")).to_be_focused()
    expect(report.page.locator(".row[aria-selected=true]")).to_be_in_viewport()
    active_row = report.page.evaluate("document.activeElement.ariaActiveDescendantElement.title")
    assert active_row == report.get_text("#name") == "p4998"
    report.press_keys("Tab")
    expect(report.page.locator("#name")).to_be_focused()
    report.press_keys("?")
    assert "Shift+arrows" in report.get_text("dialog")


def test_review_survives_reload_and_round_trips_through_csv(report):
    notes = ['=HYPERLINK("x"),\n;é', "'=1", " @a", "'quoted'", "-2+3", MARKUP]
    names = ["-a", "é/b", "c", "d", "e", "f"]
    items = [report.create_item(name) for name in names]
    report.open_items(items)
    report.page.get_by_role("button", name="Accept").click()
    for index, note in enumerate(notes):
        report.press_keys(*["r"] * (index == 1), "n")
        report.page.keyboard.insert_text(note)
        report.press_keys("Enter", "ArrowDown")
    report.page.reload()
    path = report.download_file("Control+s")
    assert path.name == "review.csv"
    assert read_review(path, names) == {"-a": "accept", "é/b": "reject"}
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["folder", "verdict", "note"]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)

    report.page.once("dialog", lambda dialog: dialog.accept())
    report.press_keys("?")
    report.page.get_by_role("button", name="Delete them").click()
    report.press_keys("Escape")
    report.page.reload()
    assert "0 judged" in report.get_text("#counts")
    content = path.read_bytes()
    assert report.load_review(content) == "Loaded 6 rows."
    report.press_keys("Home")
    for note in notes:
        assert report.page.get_by_label("Note").input_value() == note
        report.press_keys("ArrowDown")
    assert report.download_file("Control+s").read_bytes() == content
    assert report.page.locator("i, img").count() == 0


def test_review_loads_as_a_spreadsheet_saves_it_or_names_the_cause(report, mixed_items):
    report.open_items(mixed_items)
    for content, cause in (
        (b"folder,verdict\ngood,accept\nclicked,maybe\n", "row 3: expected accept or reject"),
        (b"folder,verdict\ngood,accept\ngood,reject\n", "both accepted and rejected"),
        (b"folder,verdict,note\ngood,accept,a,b\n", "row 2: 4 cells under a header of 3"),
        (b"folder,verdict\nZo\xeb/1,accept\n", "not UTF-8"),
        (b"pair,status\n", "expected a header with the columns folder, verdict"),
    ):
        assert cause in report.load_review(content)
    assert "0 judged" in report.get_text("#counts")
    content = "Title\r\nVerdict; Folder;Note\r\nAccepted;zoë\\1;a, b\r\n;;\r\nreject;gone;".encode()
    assert report.load_review(content).startswith("Loaded 1 row. Skipped 1 ")
    assert report.page.get_by_label("Note").input_value() == "a, b"
    questions = []
    report.page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    report.load_review("folder,verdict\nZoë/1,reject".encode())
    assert "replaces your verdict or note in 1 row" in questions[0]
    expect(report.page.locator("#reject")).to_have_attribute("aria-pressed", "true")


def test_verdict_does_not_carry_over_to_a_new_result(report):
    item = report.create_item("a", result_id="first")
    report.open_items([item])
    report.press_keys("a")
    report.open_items([replace(item, result_id="second")])
    assert "You accepted an earlier result" in report.get_text("aside")
    assert read_review(report.download_file("Control+s"), ["a"]) == {}


def test_flicker_pauses_steps_and_names_what_is_shown(report):
    report.open_items([report.create_item("é #", images=PAIR_IMAGES)])
    expect(report.page.locator("#pause")).to_have_text("Play")
    assert (report.get_center_color()[0], report.get_text(".caption")) == (
        200,
        "Moving (registered)",
    )
    report.press_keys(".")
    assert (report.get_center_color()[0], report.get_text(".caption")) == (80, "Fixed")
    report.press_keys("Space")
    for caption in ("Moving (registered)", "Fixed"):
        report.page.wait_for_function(
            "(text) => document.querySelector('.caption').textContent === text", arg=caption
        )
    report.press_keys("c")
    image = report.capture_pane()[..., 0]
    assert (image == 80).sum() == pytest.approx((image == 200).sum(), rel=0.1)


def test_zoom_shows_single_pixels_with_readout_scale_bar_and_red_free(report):
    image = np.full((2000, 3000, 3), (200, 100, 20), np.uint8)
    image[:, 1500] = 255
    layout = {"fixed_size": (3000, 2000)}
    report.open_items(
        [report.create_item("a", images={"moved": image}, layout=layout, mm_per_px=0.004)]
    )
    report.wait_for_images()
    report.press_keys("1", "+", "+", "+", "g")
    assert report.get_text("#zoom") == "800%"
    assert report.get_text(".scale-bar") == "50 µm"
    bar_width = report.page.locator(".scale-bar").first.bounding_box()["width"]
    assert bar_width == pytest.approx(0.05 / 0.004 * 8, abs=0.1)
    row = report.capture_pane()[100]
    np.testing.assert_allclose(row[0], 100, atol=2)
    columns = np.flatnonzero(row[:, 1] > 200)
    assert len(columns) == 8
    report.press_keys("Shift+ArrowRight")
    assert np.flatnonzero(report.capture_pane()[100, :, 1] > 200)[0] == columns[0] - 80


def test_drag_keeps_the_picture_in_view(report):
    report.open_items([report.create_item("a", images=PAIR_IMAGES)])
    fitted = report.capture_pane()
    report.drag_mouse((400, 300), (1020, 760))
    np.testing.assert_array_equal(report.capture_pane(), fitted)
    report.press_keys("+")
    for _ in range(3):
        report.drag_mouse((400, 300), (1020, 760))
    assert (report.capture_pane()[1:-1, 1:-1] == 200).all()


def test_view_is_cleared_while_images_load(report):
    items = [report.create_item(name, images=PAIR_IMAGES) for name in "abc"]
    pending_routes = []
    report.page.route("**/c/*.jpg", lambda route: pending_routes.append(route))
    report.open_items(items)
    assert report.get_center_color()[0] == 200
    with report.page.expect_request("**/c/preview-moved.jpg"):
        report.press_keys("End")
    assert not report.capture_pane(wait=False)[1:-1, 1:-1].any()
    assert report.get_text(".pane") == "Loading…"
    report.page.unroute("**/c/*.jpg")
    shutil.rmtree(report.directory / "a")
    report.open_items(items)
    expect(report.page.locator(".pane").first).to_contain_text("An image is missing")


def test_series_is_grouped_by_eye_and_marks_gaps(report, visit_items):
    report.open_items(visit_items, "#A/v2022")
    lines = report.page.locator(".group strong, .row .name").all_text_contents()
    assert [line[:4] for line in lines] == [
        "B",
        "2018",
        "2019",
        "A",
        "2020",
        "2021",
        "2022",
        "2023",
    ]
    assert report.page.locator(".tick").all_text_contents() == [
        *("● reference2020-01-01", "✕ refused2021-01-01"),
        *("●2022-01-01", "? unverified2023-01-01"),
    ]
    for level, caption in ((100, "2022-01-01 · v2022"), (50, "2020-01-01 · v2020 (reference)")):
        assert report.get_center_color()[0] == level
        assert report.get_text(".caption").startswith(caption)
        assert caption[:10] in report.get_text(".tick.visible")
        report.press_keys(".")
    report.press_keys("m")
    assert report.get_center_color()[0] == 245
    assert report.get_text(".caption") == "Change from 2020-01-01 (the reference) to 2022-01-01"
    assert "30% darker" in report.get_text("#legend")
    assert report.get_text(".scale-bar").endswith("µm")


@pytest.mark.parametrize(("width", "height"), [(1024, 768), (768, 1024)])
def test_picture_stays_put_while_sliding_through_a_series(report, visit_items, width, height):
    report.page.set_viewport_size({"width": width, "height": height})
    report.open_items(visit_items, "#A/v2020")
    report.wait_for_images()
    report.press_keys("+")
    slider = report.page.get_by_role("slider")
    slider.focus()
    slider_box, states = slider.bounding_box(), []
    for level in (50, None, 100, 150):
        if level:
            assert report.get_center_color()[0] == level
            states.append((report.get_pane_box(), report.get_text("#zoom")))
        assert slider.bounding_box() == slider_box
        report.press_keys("ArrowRight")
    assert states == [states[0]] * 3
    assert report.page.evaluate("document.documentElement.scrollWidth") == width
    slider.fill("2")
    assert report.get_text("#name") == "A · 2022-01-01 · v2022"


def test_clicks_save_source_pixels_and_can_be_corrected(report):
    item = report.create_item("a", "refused", REFUSAL_IMAGES, table_line=7, images_hash="first")
    report.open_items([item])
    assert "landmarks-a.csv in the landmarks column of row 7 (a)" in report.get_text("#landmarks")
    report.click_landmarks([[9, 9, 9, 9], TRIANGLE[0]])
    expect(report.page.get_by_role("button", name="Save landmarks")).to_be_disabled()
    report.click_landmarks([TRIANGLE[1], [200, 250, 100, 100], [300, 200, 300, 200]])
    report.press_keys("Backspace", "Backspace")
    report.page.get_by_label("Remove point 1").click()
    report.drag_mouse(*(report.get_screen_point(1, point) for point in ((100, 100), (190, 260))))
    report.page.reload()
    np.testing.assert_allclose(read_landmarks(report.download_file("w")), TRIANGLE, atol=0.05)
    report.open_items([replace(item, images_hash="second")])
    assert report.get_text("#landmark-prompt").startswith("Click point 1 ")


def test_landmarks_can_be_set_by_keyboard(report):
    report.open_items([report.create_item("a", "refused", REFUSAL_IMAGES)])
    report.wait_for_images()
    report.press_keys("l", "1", "Tab", "1", "Shift+Tab")
    for keys in ((), ("ArrowRight",), ("ArrowDown",)):
        report.press_keys(*keys, "Enter", *keys, *keys, "Enter")
    expected = np.tile(np.subtract(SIZE, 1) / 2, 2) + [[0, 0, 0, 0], [1, 0, 2, 0], [1, 1, 2, 2]]
    np.testing.assert_allclose(read_landmarks(report.download_file("w")), expected, atol=0.01)


@pytest.mark.parametrize(
    ("command", "table", "table_line"),
    [
        ("batch", "fixed,moving,landmarks\na.png,b.png,{}\n", 2),
        ("series", "eye,image,date,landmarks\nx,a.png,2020,\n\nx,b.png,2021,{}\n", 4),
    ],
    ids=["batch", "series"],
)
def test_refusal_is_rescued_through_clicks(report, retina, tmp_path, command, table, table_line):
    # The retina is off-center, and the moving image is squeezed beyond the automatic search.
    fixed = np.pad(retina, ((40, 0), (200, 0), (0, 0)))
    matrix = cv2.getRotationMatrix2D((560, 400), 45, 1) - [[0, 0, 200], [0, 0, 40]]
    matrix[0] /= 3
    sizes = (920, 760), (240, 720)
    write_image(tmp_path / "a.png", fixed)
    write_image(tmp_path / "b.png", cv2.warpAffine(fixed, matrix, sizes[1]))
    points = np.array([[400, 240], [720, 260], [700, 560], [420, 540]], float)
    landmarks = np.hstack([points, points @ matrix[:, :2].T + matrix[:, 2]])

    def run_job(cell):
        (tmp_path / "table.csv").write_text(table.format(cell))
        job = getattr(sdrn, command)
        row = job(tmp_path / "table.csv", tmp_path / "out", model=predict_zero_field)[-1]
        report.open_file(tmp_path / "out/report.html", f"#{row['folder']}")
        assert report.get_text("#status") == row["status"]
        assert all(report.page.locator("#metrics .hint").all_text_contents())
        assert str(tmp_path) not in report.page.content()
        assert "b.png" not in report.page.content()
        if command == "series":
            report.page.wait_for_url(lambda url: not url.endswith("#x/b"))
            assert report.get_text("#name") == "x · 2021-01-01 · Visit 2"
        return row

    assert run_job("")["status"] == "refused"
    assert report.get_text("#landmark-instructions strong") == f"row {table_line}"
    mirrored = np.hstack([landmarks[:3, :2], landmarks[2::-1, 2:]])
    report.click_landmarks(mirrored, sizes)
    filename = report.download_file("w").name
    assert filename == report.get_text("#landmark-instructions code")
    assert not filename.endswith("+b.csv")
    assert run_job(filename)["status"] == "error"  # The images stay, for another attempt.
    report.press_keys(*["Backspace"] * 6)
    report.click_landmarks(landmarks, sizes)
    row = run_job(report.download_file("w").name)
    assert (row["status"], row["initialization"]) == ("registered", "landmarks")
    transform = sdrn.Transform.load(tmp_path / "out" / row["folder"] / "transform.npz")
    np.testing.assert_allclose(transform.map_points(landmarks[:, 2:]), points, atol=1)

    # At any zoom, each map shows the vessels where the photograph does.
    report.wait_for_images()
    report.press_keys("1", "+", "Shift+ArrowUp", "Shift+ArrowUp")
    photograph = extract_vessel_detail(report.capture_pane())
    for key, sign, legend in (("v", -1, "in both"), ("e", 1, "px or more"), ("d", 1, "optic disc")):
        report.press_keys(key)
        detail = sign * extract_vessel_detail(report.capture_pane())
        scores = cv2.matchTemplate(photograph, detail[10:-10, 10:-10], cv2.TM_CCOEFF_NORMED)
        assert scores.max() > 0.5
        assert np.unravel_index(scores.argmax(), scores.shape) == (10, 10)
        assert legend in report.get_text("#legend")


def extract_vessel_detail(screenshot):
    green = screenshot[..., 1].astype(np.float32)
    return cv2.GaussianBlur(green, None, 2) - cv2.GaussianBlur(green, None, 8)


def test_study_pictures_are_views_of_their_eye(report, visit_items):
    pictures = {"outlines": "A/outlines.png", "areas": "A/areas.png", "growth": "growth.png"}
    for level, path in enumerate(pictures.values(), 1):
        write_image(report.directory / path, np.full((30, 50), level, np.uint8))
    items = [replace(item, pictures=pictures) for item in visit_items[:4]]
    report.open_items(items + visit_items[4:], "#A/v2022")
    for level, name in enumerate(("Outlines", "Areas", "Growth"), 1):
        report.page.get_by_role("button", name=name).click()
        assert report.get_center_color()[0] == level
    report.press_keys("Home")
    expect(report.page.get_by_role("button", name="Outlines")).to_be_disabled()
    assert report.get_center_color()[0] == 220
