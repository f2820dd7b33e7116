"""The `oilbird` command. Each verb is a thin module that imports its workflow only when it runs."""

import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from types import ModuleType

from cyclopts import App, CycloptsError, Parameter

from oilbird import __version__
from oilbird.errors import OilbirdError

FIRST_VERBS = ["demo", "run", "localize", "merge", "info", "eval"]


def application() -> App:
    app = App(
        name="oilbird",
        help="Localization that works when cameras go blind.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    _add_verbs(app, sys.modules[__name__])
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a file's name need not be in the terminal's encoding
    try:
        application()(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except (OilbirdError, OSError) as error:
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory; free some, or take a part of the input with -j and -n", 1)
    except KeyboardInterrupt as interrupt:
        return _fail("; ".join(["interrupted", *interrupt.args]), 130)
    return 0


def _add_verbs(app: App, package: ModuleType) -> None:
    """A module with a `command` is a verb, named after it or by its `NAME`. A package is a group of them."""
    for found in iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{found.name}")
        name = getattr(module, "NAME", found.name)
        order = FIRST_VERBS.index(name) if name in FIRST_VERBS else len(FIRST_VERBS)
        if found.ispkg:
            _add_verbs(app.command(App(name=name, help=module.__doc__, sort_key=order)), module)
        elif hasattr(module, "command"):
            app.command(module.command, name=name, sort_key=order)


def _fail(message: str, status: int) -> int:
    print("oilbird:", " ".join(message.splitlines()), file=sys.stderr)
    return status
