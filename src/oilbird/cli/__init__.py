"""The `oilbird` command. Each verb is a thin module that imports its workflow only when it runs."""

import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from oilbird import __version__
from oilbird.errors import OilbirdError

VERBS = ("demo", "run", "info", "eval", "simulate")


def main(arguments: Sequence[str] | None = None) -> int:
    app = App(
        name="oilbird",
        help="Localization that works when cameras go blind.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, verb in enumerate(VERBS):
        app.command(import_module(f"oilbird.cli.{verb}").command, name=verb, sort_key=order)
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except (OilbirdError, OSError) as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _fail(message: str, status: int) -> int:
    print("oilbird:", " ".join(message.splitlines()), file=sys.stderr)
    return status
