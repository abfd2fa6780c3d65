"""The faces demo: enroll an astronaut from one photo, and identify her in transformed copies."""

from pathlib import Path

from visionsub.faces import Gallery
from visionsub.faces.drawing import draw_faces
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image
from visionsub_apps.cli import console
from visionsub_apps.cli.demo import DemoResult
from visionsub_apps.tasks.samples import write_face_clip, write_face_photos

NAME = "Eileen Collins"  # in NASA's portrait, which is in the public domain


def run_demo(directory: Path) -> DemoResult:
    """Write the sample inputs, a gallery and an overlay into `directory`."""
    portrait_path, wall_path = write_face_photos(directory)
    write_face_clip(directory)

    gallery = Gallery(directory / "gallery.sqlite")
    gallery.enroll(NAME, portrait_path)
    identities = gallery.identify(wall_path)

    overlay = draw_faces(wall_path, identities)
    OutputWriter(directory / "wall").write_bytes(".faces.jpg", encode_image(overlay, ".jpg"))
    match_count = sum(identity.name == NAME for identity in identities)
    total = console.format_count(len(identities), "face")
    summary = f"enrolled {NAME} from one photo, and named her in {match_count} of {total}"
    return DemoResult(summary, overlay)
