"""The speed of `visionsub serve`, as Chromium sees it.

Run `python -m benchmarks.web [start] [webcam] [guide] [scrolling]`; by default, all four.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from benchmarks.chromium import DevToolsSession, open_tab
from benchmarks.harness import VISIONSUB, print_table
from visionsub.faces import Album, Gallery, IndexedPhoto
from visionsub.media import Video, VideoWriter, read_photo, write_image
from visionsub.media.photo import encode_image
from visionsub_apps.tasks import samples

type Row = tuple[str, float, str]

START_COUNT = 3
WEBCAM_DURATION_S = 5
WORKER_START_S = 2  # the imports of the worker process
POINTER_MOVE_COUNT = 40
FACE_COUNT = 10_000
FACES_PER_PHOTO = 10
USER_DIRECTORY_KINDS = ("DATA", "CACHE", "STATE")

RECORD_START_TIMES = """(async () => {
    async function waitForPaint(selector) {
        do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
        return Date.now();
    }
    const usableTime = await waitForPaint(".live-view .primary");
    document.querySelector(".live-view .primary").click();
    return [usableTime, await waitForPaint(".face-box")];
})()"""
# Pairs each frame that the page reads with the answer to it, which arrive in order.
RECORD_LATENCIES = """{
    window.latencies = [];
    const readTimes = [], { copyTo } = VideoFrame.prototype;
    VideoFrame.prototype.copyTo = function (...parameters) {
        readTimes.push(performance.now());
        return copyTo.apply(this, parameters);
    };
    window.WebSocket = class extends WebSocket {
        constructor(url) {
            super(url);
            this.addEventListener("message", ({ data }) => {
                if (JSON.parse(data).type !== "frame") return;
                const readTime = readTimes.shift();
                requestAnimationFrame(() => latencies.push(performance.now() - readTime));
            });
        }
    };
}"""
TIME_NEXT_PREVIEW = """{ window.previewLatency = new Promise((resolve) => {
    addEventListener("pointermove", ({ timeStamp }) => {
        const image = document.querySelector(".preview");
        image.onload = () => image.decode().then(() =>
            requestAnimationFrame(() => resolve(performance.now() - timeStamp)));
    }, { once: true, capture: true });
}); null }"""
SCROLL_GRID = """(async () => {
    const times = [], loadedFractions = [];
    while (times.length < 300) {
        times.push(await new Promise(requestAnimationFrame));
        const images = [...document.querySelectorAll(".tile img")].filter((image) => {
            const { top, bottom } = image.getBoundingClientRect();
            return bottom > 0 && top < innerHeight;
        });
        loadedFractions.push(images.filter((image) => image.naturalWidth).length / images.length);
        scrollBy(0, 40);
    }
    return [times, loadedFractions];
})()"""


def main() -> None:
    measurements = {
        "start": measure_start,
        "webcam": measure_webcam,
        "guide": measure_guide,
        "scrolling": measure_scrolling,
    }
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
        open_tab(Path(name, "profile"), _write_webcam_file(Path(name))) as tab,
    ):
        os.environ |= {f"XDG_{kind}_HOME": f"{name}/{kind}" for kind in USER_DIRECTORY_KINDS}
        rows = (
            row
            for key in sys.argv[1:] or measurements
            for row in measurements[key](tab, Path(tempfile.mkdtemp(dir=name)))
        )
        print_table(["Measurement", "Value", "Unit"], rows)


def measure_start(tab: DevToolsSession, directory: Path) -> Iterator[Row]:
    """Time the command until its first page is usable, and until a face has a box."""
    seconds = []
    for _ in range(START_COUNT):
        start_time = time.time()
        with _serve_directory(tab, directory):
            seconds.append(np.divide(tab.evaluate_script(RECORD_START_TIMES), 1000) - start_time)
    usable_s, box_s = np.median(seconds, axis=0)
    yield "Command to usable page, median", usable_s, "s"
    yield "Command to first box, median", box_s, "s"


def measure_webcam(tab: DevToolsSession, directory: Path) -> Iterator[Row]:
    """Measure the live view alone, and while a long video is analyzed."""
    frames = list(Video(samples.write_road_video(directory)))
    with VideoWriter(directory / "long.mp4") as writer:
        for frame in (frames + frames[::-1]) * 8:
            writer.write(frame.pixels)
    with _serve_directory(tab, directory):
        tab.evaluate_script(RECORD_LATENCIES)
        tab.click_element("label", "Record visits")
        tab.click_element("button", "Start webcam")
        tab.wait_for_element(".visit-list li")
        yield from _measure_live_view(tab, "Webcam")
        _post_json(tab, "video/segment?path=long.mp4", {})
        tab.wait_for_element(".progress")
        time.sleep(WORKER_START_S)
        yield from _measure_live_view(tab, "Webcam during an analysis")
        tab.wait_for_element(".progress")  # fails if the analysis ended during the measurement


def measure_guide(tab: DevToolsSession, directory: Path) -> Iterator[Row]:
    """Drag the end of one of two guides on a 24 MP photo."""
    street = read_photo(samples.write_street_photo(directory)).pixels
    write_image(directory / "large.jpg", np.asarray(cv2.resize(street, (6000, 4000)), np.uint8))
    with _serve_directory(tab, directory):
        _post_json(tab, "files/sources/perspective", {"paths": ["large.jpg"]})
        tab.click_element("a", "Perspective")
        tab.click_element("button", "Guides")
        editor = tab.wait_for_element(".shape-editor")
        box = tab.evaluate_script(f"{editor}.getBoundingClientRect().toJSON()")

        def send_mouse_event(kind: str, x: float, y: float) -> None:
            x, y = box["x"] + x * box["width"], box["y"] + y * box["height"]
            tab.send_command("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left")

        for top, bottom in [(0.3, 0.27), (0.7, 0.73)]:
            send_mouse_event("mousePressed", top, 0.2)
            send_mouse_event("mouseMoved", bottom, 0.8)
            send_mouse_event("mouseReleased", bottom, 0.8)
        tab.wait_for_element("body:not(:has(.progress)) .filmstrip", "Rotated")
        send_mouse_event("mousePressed", 0.73, 0.8)
        time.sleep(1)  # the previews of the drawing end
        latencies = []
        for index in range(1, POINTER_MOVE_COUNT + 1):
            tab.evaluate_script(TIME_NEXT_PREVIEW)
            send_mouse_event("mouseMoved", 0.73 + 0.001 * index, 0.8 - 0.004 * index)
            latencies.append(tab.evaluate_script("previewLatency"))
        send_mouse_event("mouseReleased", 0.73, 0.8)
    yield from _summarize_times("Guide preview", latencies)


def measure_scrolling(tab: DevToolsSession, directory: Path) -> Iterator[Row]:
    """Scroll the grid of removed faces, which needs no clustering to hold all faces."""
    _index_removed_faces(directory)
    with _serve_directory(tab, directory):
        _post_json(tab, "files/sources/people", {"paths": [""]})
        tab.click_element("a", "People")
        tab.click_element("button", f"Removed ({FACE_COUNT})")
        tab.wait_for_element(".tile.face img[src]")
        times, loaded_fractions = tab.evaluate_script(SCROLL_GRID)
    intervals = np.diff(times).tolist()
    yield f"Scrolling {FACE_COUNT:,} faces", 1000 / float(np.mean(intervals)), "frames/s"
    yield from _summarize_times("Scrolling, frame time", intervals)
    yield "Scrolling, visible crops that are loaded", 100 * float(np.mean(loaded_fractions)), "%"


def _measure_live_view(tab: DevToolsSession, label: str) -> Iterator[Row]:
    start_ms = tab.evaluate_script("latencies.length = 0, performance.now()")
    time.sleep(WEBCAM_DURATION_S)
    latencies, end_ms = tab.evaluate_script("[latencies, performance.now()]")
    yield label, 1000 * len(latencies) / (end_ms - start_ms), "frames/s"
    yield from _summarize_times(f"{label}, latency", latencies)


def _summarize_times(label: str, times_ms: Sequence[float]) -> Iterator[Row]:
    yield f"{label}, median", float(np.median(times_ms)), "ms"
    yield f"{label}, 95th percentile", float(np.quantile(times_ms, 0.95)), "ms"


@contextmanager
def _serve_directory(tab: DevToolsSession, directory: Path) -> Iterator[None]:
    """Run the command, and open its URL in `tab`."""
    command = [*VISIONSUB, "serve", str(directory), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout is not None
            tab.send_command("Page.navigate", url=process.stdout.readline().decode().strip())
            yield
            tab.send_command("Page.navigate", url="about:blank")
        finally:
            process.terminate()


def _post_json(tab: DevToolsSession, path: str, body: object) -> None:
    headers = {"Content-Type": "application/json"}
    options = json.dumps({"method": "POST", "headers": headers, "body": json.dumps(body)})
    status = tab.evaluate_script(f"fetch('/api/{path}', {options}).then(({{ status }}) => status)")
    assert status == 200, f"POST {path} returned {status=}"


def _write_webcam_file(directory: Path) -> Path:
    """Write the sample clip at 640 × 480 as raw video, which Chromium plays in a loop."""
    path = directory / "webcam.y4m"
    with path.open("wb") as file:
        file.write(b"YUV4MPEG2 W640 H480 F30:1 Ip A1:1 C420jpeg\n")
        for frame in Video(samples.write_face_clip(directory)):
            planes = cv2.cvtColor(cv2.resize(frame.pixels, (640, 480)), cv2.COLOR_RGB2YUV_I420)
            file.write(b"FRAME\n" + planes.tobytes())
    return path


def _index_removed_faces(directory: Path) -> None:
    """Fill the face index with shifted copies of one crop, since detecting them takes minutes."""
    album, rng = Album(directory, Gallery()), np.random.default_rng(0)
    portrait = album.index.analyze_photo(samples.write_face_photos(directory / ".samples")[0])
    [face] = portrait.faces
    pixels = read_photo(face.crop).pixels
    descriptors = portrait.descriptors.repeat(FACES_PER_PHOTO, axis=0)
    face_ids = [rng.bytes(32).hex() for _ in range(FACE_COUNT)]
    paths = [directory / f"{index}.jpg" for index in range(FACE_COUNT // FACES_PER_PHOTO)]
    for path in paths:
        path.write_bytes(face.crop)

    def synthesize_photos(paths: Sequence[Path]) -> Generator[IndexedPhoto]:
        for path, ids in zip(paths, batched(face_ids, FACES_PER_PHOTO, strict=True), strict=True):
            faces = []
            for face_id in ids:  # a browser would decode identical crops only once
                shifted = np.roll(pixels, rng.integers(-60, 61, 2), (0, 1))
                faces.append(replace(face, id=face_id, crop=encode_image(shifted, ".jpg")))
            yield replace(portrait, path=path, faces=faces, descriptors=descriptors)

    album.set_photos(album.index.load_photos(paths, synthesize_photos))
    album.remove_faces(face_ids)


if __name__ == "__main__":
    main()
