"""Each page, end to end in Chromium. The tests skip if no browser is on PATH."""

import re
import shutil
import socket
import threading
import zipfile
from contextlib import closing, contextmanager

import cv2
import pytest
from playwright.sync_api import expect, sync_playwright
from skimage import data

from visionsub.datasets.mjpeg_server import MjpegServer
from visionsub.faces import Gallery
from visionsub.media import Video, read_photo
from visionsub.media.photo import encode_image
from visionsub_apps.web.context import Services
from visionsub_apps.web.server import create_app, create_server
from visionsub_apps.web.workspace import Workspace

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--use-fake-device-for-media-stream"),
]
TIMEOUT_MS = 60_000
MARKUP_NAME = "<img src=x onerror=alert(1)> 李 Zoë"
WEBCAM_IMAGE = cv2.resize(data.astronaut()[:300, 40:440], (320, 240))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    executables = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (executable := next(executables, None)) is None:
        pytest.skip("Chromium is not installed")
    capture_path = tmp_path_factory.mktemp("webcam") / "portrait.mjpeg"
    capture_path.write_bytes(encode_image(WEBCAM_IMAGE, ".jpg"))
    flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-video-capture={capture_path}"]
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@contextmanager
def run_server(root):
    with closing(Services(Workspace(root))) as services:
        server = create_server(create_app(services, "token"))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token=token"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def blank_page(browser):
    """A page whose uncaught exceptions and alerts fail the test."""
    problems = []
    with browser.new_context(permissions=["camera"]) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
        yield page
    assert problems == []


@pytest.fixture
def page(blank_page, root):
    with run_server(root) as url:
        blank_page.goto(url)
        yield blank_page
        blank_page.close()


def click_button(page, name):
    scope = page.locator("dialog") if page.locator("dialog[open]").count() else page
    scope.get_by_role("button", name=name, exact=True).first.click()


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def submit_name(page, name):
    page.get_by_label("Name", exact=True).fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)


def confirm_dialog(page):
    page.locator("dialog .primary").click()
    expect(page.locator("dialog")).to_have_count(0)


def drag_on_image(page, start, end):
    """Drag between two positions, given as fractions of the image."""
    box = page.locator(".shape-editor:visible").bounding_box()
    for (x, y), action in [(start, page.mouse.down), (end, page.mouse.up)]:
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        action()


def download_file(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).click()
    return download.value.path()


def test_camera_enrolls_the_face_of_the_webcam(page):
    click_button(page, "Start webcam")
    expect(page.locator(".face-box")).to_have_text("Unknown")
    click_button(page, "Enroll this face")
    submit_name(page, MARKUP_NAME)
    expect(page.locator(".face-box.named")).to_have_text(MARKUP_NAME)
    expect(page.get_by_text("Turn on Record visits")).to_be_visible()
    assert Gallery().events.list_visits() == []
    page.get_by_label("Record visits").check()
    expect(page.locator(".visit-list bdi").first).to_have_text(MARKUP_NAME)
    click_button(page, "Stop")
    expect(page.locator(".visit-list")).not_to_contain_text("now")
    assert [person.name for person in Gallery().list_people()] == [MARKUP_NAME]


def test_camera_works_without_webcodecs(page):
    page.evaluate("delete window.VideoFrame")
    click_button(page, "Start webcam")
    expect(page.locator(".face-box")).to_have_text("Unknown")


def test_camera_names_a_visitor_of_a_stream(page, tmp_path):
    with MjpegServer([WEBCAM_IMAGE], fps=10) as stream:
        page.get_by_label("Record visits").check()
        click_button(page, "Open a stream…")
        page.get_by_label("URL").fill(stream.url.replace("//", "//ada:hunter2@"))
        confirm_dialog(page)
        click_button(page, "Name")
        submit_name(page, "Eileen")
        expect(page.locator(".face-box")).to_have_text("Eileen")
        expect(page.get_by_alt_text("The live image")).to_have_js_property("naturalWidth", 320)
        click_button(page, "Stop")
    expect(page.locator(".visit-list")).not_to_contain_text("now")
    assert "hunter2" not in page.content()
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*.sqlite"))
    click_button(page, "Delete visit")
    confirm_dialog(page)
    expect(page.get_by_text("Nobody has been seen yet")).to_be_visible()


def test_camera_errors_name_their_remedy(page):
    remedies = {
        "NotAllowedError": "Allow it",
        "NotFoundError": "Connect one",
        "NotReadableError": "Close",
    }
    for error, remedy in remedies.items():
        page.evaluate(
            "name => { navigator.mediaDevices.getUserMedia = "
            "() => Promise.reject(new DOMException('', name)) }",
            error,
        )
        click_button(page, "Start webcam")
        expect(page.locator(".live-view")).to_contain_text(remedy)
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => new Promise(() => {}) }")
    click_button(page, "Start webcam")
    click_button(page, "Cancel")
    click_button(page, "Try the sample")
    expect(page.locator(".face-box")).to_have_text("Unknown")


def test_people_are_named_split_merged_exported_and_forgotten(page, root):
    faces, heading = page.locator(".tile.face"), page.locator("h1:visible")
    open_tab(page, "People")
    click_button(page, "Try the sample")
    page.locator(".tile.group").click()
    click_button(page, "Name this group")
    submit_name(page, MARKUP_NAME)
    page.locator(".tile.group", has_text=MARKUP_NAME).click()
    expect(faces).to_have_count(4)
    expect(faces.last.locator("img")).not_to_have_js_property("naturalWidth", 0)
    assert "Zo" not in page.url + page.title()

    for action, face_count in [("Split off…", 3), ("Move…", 2)]:
        faces.first.click()
        click_button(page, action)
        submit_name(page, "Twin")
        expect(faces).to_have_count(face_count)
    faces.first.press("ArrowRight")
    page.keyboard.press("Space")
    click_button(page, "Remove")
    confirm_dialog(page)
    expect(faces).to_have_count(1)
    click_button(page, "Merge…")
    page.get_by_label("Into").select_option("Twin")
    confirm_dialog(page)
    expect(faces).to_have_count(3)
    click_button(page, "Rename")
    submit_name(page, "Eileen")
    expect(heading).to_have_text("Eileen")

    click_button(page, "Photos")
    page.locator(".tile.photo", has_text="wall.jpg").click()
    expect(page.locator(".viewer-image")).to_have_js_property("naturalHeight", 480)
    page.keyboard.press("Escape")
    page.go_back()
    expect(page.get_by_role("button", name="Removed (1)")).to_be_visible()
    click_button(page, "Export XMP")
    confirm_dialog(page)
    expect(page.locator(".toast")).to_contain_text("Wrote XMP")
    assert "Eileen" in (root / "visionsub-out/samples/wall.jpg.xmp").read_text()

    page.locator(".tile.group", has_text="Eileen").click()
    click_button(page, "Forget")
    assert len(Gallery().list_people()) == 1
    confirm_dialog(page)
    expect(heading).to_have_text("People")
    assert Gallery().list_people() == []


def test_large_group_has_elements_only_for_the_visible_faces(page):
    faces = [{"id": f"{index:x}", "photos": [f"{index}.jpg"]} for index in range(10_000)]
    overview = {"groups": [{"name": "Ada", "faces": faces}], "removed": [], "errors": []}
    page.route("**/api/people", lambda route: route.fulfill(json=overview | {"photo_count": 1}))
    open_tab(page, "People")
    page.locator(".tile.group").click()
    page.get_by_label("Face in 0.jpg").click()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.get_by_label("Face in 9999.jpg").click(modifiers=["Shift"])
    expect(page.locator(".selection-bar")).to_contain_text("10,000 selected")
    assert page.locator(".tile.face").count() < 200
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Remove")).to_be_focused()


def test_dropped_files_are_uploaded_and_unreadable_ones_are_reported(page, sample_directory):
    open_tab(page, "People")
    page.evaluate(
        """files => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) {
                dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            }
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [["a.jpg", list(encode_image(WEBCAM_IMAGE, ".jpg"))], [f"{MARKUP_NAME}.jpg", [1, 2, 3]]],
    )
    expect(page.locator(".tile.face")).to_have_count(1)
    expect(page.locator("details")).to_contain_text(f"{MARKUP_NAME}.jpg")


def test_video_counts_crossings_seeks_and_downloads(page, root):
    open_tab(page, "Video")
    click_button(page, "Try the sample")
    click_button(page, "Ignore")
    drag_on_image(page, (0.02, 0.02), (0.98, 0.5))  # the balloon
    click_button(page, "Count")
    drag_on_image(page, (0.28, 0.55), (0.28, 0.98))  # only the large bus crosses it
    page.get_by_label("Point tracks").check()
    click_button(page, "Find moving objects")
    expect(page.locator(".progress")).to_contain_text("Analyzing road.mp4")
    expect(page.locator(".row-list").first).to_contain_text("2 objects")
    expect(page.locator(".facts:visible dd")).to_have_text(["0", "1"])

    video = page.locator("video:visible")
    expect(page.locator(".timeline button")).to_have_count(1)
    timeline = page.locator(".timeline").bounding_box()
    page.locator(".timeline").click(position={"x": timeline["width"] / 2, "y": 3})
    assert video.evaluate("video => video.currentTime / video.duration") == pytest.approx(0.5, 0.05)
    page.locator(".timeline button").click()
    assert video.evaluate("video => video.played.length || !video.paused")

    assert list(Video(download_file(page, "Download clip 1")))
    assert len(zipfile.ZipFile(download_file(page, "Clips of the events")).namelist()) == 1
    assert download_file(page, "Point tracks (CSV)").stat().st_size > 1000
    page.reload()
    click_button(page, "Set up")
    expect(page.locator(".shape-editor .handle")).to_have_count(6)


def test_perspective_previews_guides_and_corners_and_exports(page, root, copy_samples):
    copy_samples("street.jpg", "blank.png")
    (root / "blank.png").rename(root / "wall.png")
    preview, photos = page.locator(".preview"), page.locator(".filmstrip button")
    open_tab(page, "Perspective")
    click_button(page, "Add photos")
    page.get_by_role("button", name="Add this directory").click()
    expect(photos).to_have_text(
        [re.compile("wall.*Needs attention"), re.compile("street.*Rotated")]
    )
    expect(page.locator(".comparison")).to_contain_text("Cannot straighten")

    click_button(page, "Angle")
    page.get_by_label("Degrees").fill("-3.5")
    expect(photos.first).to_contain_text("Rotated 3.5°")
    click_button(page, "Guides")
    drag_on_image(page, (0.3, 0.1), (0.2, 0.9))
    expect(photos.first).to_contain_text("Rotated 9.5°")  # atan(32 / 192)
    page.get_by_label("Point 1 of guide").press("Shift+ArrowLeft")
    expect(photos.first).not_to_contain_text("9.5°")
    page.get_by_label("Strength").fill("0")
    expect(photos.first).to_contain_text("Rotated 0.0°")

    photos.first.press("ArrowRight")
    click_button(page, "Export fSpy project")
    assert download_file(page, "Download").read_bytes().startswith(b"fspy")
    click_button(page, "Corners")
    with page.expect_response(re.compile("preview.*street")):
        drag_on_image(page, (0.2, 0.2), (0.25, 0.1))
    page.get_by_label("Aspect ratio").select_option("1:1")
    expect(page.locator(".facts").first).to_contain_text(re.compile(r"Size(\d+) × \1"))
    assert preview.evaluate("image => image.naturalWidth === image.naturalHeight")
    click_button(page, "Export photo")
    expect(page.locator(".toast")).to_contain_text("street.upright.jpg")
    assert len(set(read_photo(download_file(page, "Download")).size)) == 1
    click_button(page, "Export all")
    expect(page.locator(".toast")).to_contain_text("Saved 2 of 2 photos")

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_redirect_file_logs_in_and_a_stopped_server_is_reported(blank_page, root, tmp_path):
    with run_server(root) as url:
        (path := tmp_path / "open.html").write_text(
            f'<meta http-equiv="refresh" content="0;url={url}">'
        )
        blank_page.goto(path.as_uri())
        expect(blank_page.locator(".served-directory")).to_have_text("served")
        assert "token" not in blank_page.url + blank_page.evaluate("document.cookie")
    expect(blank_page.locator(".connection-banner")).to_contain_text("visionsub serve")
