"""`visionsub demo`: each application's demonstration, and one image of the three."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from visionsub_apps.cli import console
from visionsub_apps.cli.options import DEFAULT_OUTPUT_DIRECTORY, Output

if TYPE_CHECKING:
    from visionsub.arrays import ImageArray

APPLICATIONS = {"faces": "Faces", "motion": "Motion", "vanishing": "Vanishing points"}
PANEL_SIZE = (640, 480)


@dataclass(frozen=True, eq=False)
class DemoResult:
    """What an application's `run_demo(directory)` returns after writing its inputs and outputs."""

    summary: str  # one line on what was found
    image: ImageArray  # RGB, 4:3


def run_demos(*, output: Output = DEFAULT_OUTPUT_DIRECTORY) -> None:
    """Run all three applications on built-in scenes. It needs no files and no network."""
    from visionsub.drawing.contact_sheet import draw_contact_sheet
    from visionsub.media.outputs import OutputWriter
    from visionsub.media.photo import encode_image

    directory = output / "demo"
    images = []
    for name, title in APPLICATIONS.items():
        result: DemoResult = import_module(f"{__name__}.{name}").run_demo(directory / name)
        console.print_text(f"{title}: {result.summary} → {directory / name}")
        images.append(result.image)
    overview = encode_image(draw_contact_sheet(images, PANEL_SIZE, len(images)), ".jpg")
    path = OutputWriter(directory / "overview").write_bytes(".jpg", overview)
    console.print_text(f"All three in one image: {path}")
