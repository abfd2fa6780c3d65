"""`faces events`, and the event options of `faces watch`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub.errors import ParameterError
from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import GalleryFile
from visionsub_apps.cli.options import Json, parse_save

if TYPE_CHECKING:
    from visionsub.faces import Event, EventRecorder, Gallery, Visit

WEBHOOK_VARIABLE = "VISIONSUB_WEBHOOK"
DURATION_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

Events = Annotated[
    bool, Parameter(help="Report and store visits, instead of the faces of each frame.")
]
CameraName = Annotated[str | None, Parameter(help='The camera\'s name in events; else "camera".')]
Save = Annotated[str | None, Parameter(help="What to keep of each visit: snapshots, clips.")]
RetainDays = Annotated[
    float | None,
    Parameter(help="Erase this camera's visits after this many days. By default, never."),
]
WebhookUrl = Annotated[
    str | None,
    Parameter(
        help=f"Post each event to this URL. Set {WEBHOOK_VARIABLE} instead to keep it out of the "
        "process list."
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EventArguments:
    """Whether and how visits are recorded."""

    events: Events = False
    camera_name: CameraName = None
    save: Save = None
    retain_days: RetainDays = None
    webhook: WebhookUrl = None


DEFAULT_EVENT_ARGUMENTS = EventArguments()


@contextmanager
def open_event_recorder(
    gallery: Gallery, arguments: EventArguments, json: bool
) -> Iterator[EventRecorder | None]:
    """Yield a recorder that prints and posts its events; None without `--events`."""
    if not arguments.events:
        for name, value in vars(arguments).items():
            if name != "events" and value is not None:
                raise ParameterError(f"--{name.replace('_', '-')} applies to visits; add --events")
        yield None
        return
    from visionsub.faces import EventRecorder, Webhook
    from visionsub.faces.events.recorder import DEFAULT_CAMERA_NAME

    kinds = parse_save("none" if arguments.save is None else arguments.save, ("snapshots", "clips"))
    url = arguments.webhook
    if url is None:
        url = os.environ.get(WEBHOOK_VARIABLE) or None
    webhook = None if url is None else Webhook(url, console.print_warning)

    def publish_event(event: Event) -> None:
        if webhook is not None:
            webhook.post_event(event)
        if json:
            console.print_json(event.to_dict())
        else:
            console.print_text(_format_event(event))

    recorder = EventRecorder(
        gallery,
        publish_event,
        camera=DEFAULT_CAMERA_NAME if arguments.camera_name is None else arguments.camera_name,
        snapshots="snapshots" in kinds,
        clips="clips" in kinds,
        retain_days=arguments.retain_days,
        on_warning=console.print_warning,
    )
    with webhook or nullcontext(), recorder:
        yield recorder


def list_events(
    *,
    since: str | None = None,
    name: str | None = None,
    gallery: GalleryFile = None,
    json: Json = False,
) -> None:
    """List the visits that `faces watch --events` has stored, oldest first.

    Parameters
    ----------
    since
        Only visits since a time (2027-01-31, 2027-01-31T18:00), or of the last 30m, 12h or 7d.
    name
        Only this person's visits.
    """
    from visionsub.faces import Gallery

    min_time = None if since is None else _parse_since(since)
    store = Gallery(gallery).events
    visits = store.list_visits(since=min_time, name=name)
    for visit in visits:
        if json:
            console.print_json(visit.to_dict())
        else:
            console.print_text(f"{visit.start_time:%Y-%m-%d %H:%M:%S}  {_format_visit(visit)}")
    if not visits and (since or name):
        console.print_warning("no stored visit matches")
    elif not visits:
        console.print_warning("no visit is stored; run `visionsub faces watch --events`")
    elif not json:
        console.print_text(f"{console.format_count(len(visits), 'visit')} in {store.directory}")


def _parse_since(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            duration = timedelta(**{DURATION_UNITS[match[2]]: float(match[1])})
            return datetime.now().astimezone() - duration
        return datetime.fromisoformat(text).astimezone()
    raise ParameterError(
        f"--since takes a time such as 2027-01-31T18:00 or a duration such as 12h, not {text!r}"
    )


def _format_event(event: Event) -> str:
    visit = event.visit
    is_status = event.type in ("offline", "online")
    subject = visit.camera if is_status else _format_visit(visit)
    return f"{visit.end_time or visit.start_time:%Y-%m-%d %H:%M:%S}  {event.type:7}  {subject}"


def _format_visit(visit: Visit) -> str:
    duration = "present"
    if visit.end_time is not None:
        duration = f"{(visit.end_time - visit.start_time).total_seconds():.0f} s"
    details = ", ".join([duration, *visit.files])
    return f"{visit.id}  {visit.camera}: {visit.name or 'unknown'} ({details})"
