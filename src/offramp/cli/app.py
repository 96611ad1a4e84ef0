"""The `offramp` command."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable
from pkgutil import resolve_name

import typer

from offramp.messages.errors import InputError

#: Each command, in the order of the help, and where in `offramp.cli` it is.
COMMANDS = {
    "run": "simulation:run",
    "compare": "simulation:compare",
    "check": "check:check",
    "plan": "plan:plan",
    "import": "imports:app",
    "calibrate": "calibrate:calibrate",
    "collect": "learning:collect",
    "train": "learning:train",
    "predict": "learning:predict",
    "forecast": "forecast:forecast",
    "export": "deployment:export",
    "evaluate": "deployment:evaluate",
    "reproduce": "simulation:reproduce",
    "report": "simulation:report",
}


def app_of(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="Learn, simulate and compare task offloading policies for vehicles.",
        callback=lambda: None,  # so that even one command goes by its name
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in names:
        command = resolve_name(f"offramp.cli.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and at exit, takes half a second.
    gc.set_threshold(50_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every package
    if not any(".py:" in word for word in sys.argv):  # a user's policy may have files to close
        atexit.register(gc.freeze)
    try:
        app_of(COMMANDS.keys() & sys.argv[1:2] or COMMANDS)()  # each takes milliseconds to set up
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _refuse(message: str) -> None:
    print(f"offramp: {message}", file=sys.stderr)
    sys.exit(2)
