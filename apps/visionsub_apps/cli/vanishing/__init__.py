"""`visionsub vanishing`: the table of its commands."""

from cyclopts import App

from visionsub_apps.cli.vanishing.detect import run_detect
from visionsub_apps.cli.vanishing.upright import run_upright

app = App(name="vanishing", help="Find vanishing points and the camera; straighten photos.")
app.command(run_detect, name="detect")
app.command(run_upright, name="upright")
