"""The `offramp` command."""

import atexit
import gc
import sys

import typer

from offramp.cli import calibrate, check, deployment, forecast, imports, learning, plan, simulation
from offramp.messages.errors import InputError

app = typer.Typer(
    help="Learn, simulate and compare task offloading policies for vehicles.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(simulation.run)
app.command()(simulation.compare)
app.command()(check.check)
app.command()(plan.plan)
app.add_typer(imports.app, name="import")
app.command()(calibrate.calibrate)
app.command()(learning.collect)
app.command()(learning.train)
app.command()(learning.predict)
app.command()(forecast.forecast)
app.command()(deployment.export)
app.command()(deployment.evaluate)
app.command()(simulation.reproduce)
app.command()(simulation.report)


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and at exit, takes half a second.
    gc.set_threshold(50_000)
    if not any(".py:" in word for word in sys.argv):  # a user's policy may have files to close
        atexit.register(gc.freeze)
    try:
        app()
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _refuse(message: str) -> None:
    print(f"offramp: {message}", file=sys.stderr)
    sys.exit(2)
