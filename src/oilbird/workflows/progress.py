"""What a long job needs around its loop: a progress bar, a fair stopwatch, and a clean stop on Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import thread_time
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress_bar(label: str, total: int | None, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields the function that counts one step. It also explains the wait on a first run."""
    console = Console(stderr=True, quiet=not shown)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with (
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
        event.install_listener("numba:compile", _CompileNotice(console)),
    ):
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


class _CompileNotice(event.Listener):
    given = False

    def __init__(self, console: Console) -> None:
        self._console = console

    def on_start(self, _: Any) -> None:
        if not _CompileNotice.given:
            self._console.print("Compiling for this computer. It takes a few seconds, on the first run only.")
        _CompileNotice.given = True

    def on_end(self, _: Any) -> None:
        pass


class Stopwatch(event.Listener):
    """This thread's CPU time inside `call`, less what Numba spends compiling or loading kernels."""

    def __init__(self) -> None:
        self.last_ms = 0.0
        self._thread, self._depth, self._compiling_s = threading.get_ident(), 0, 0.0

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._compiling_s = 0.0
        event.register("numba:compiler_lock", self)
        start = thread_time()
        try:
            return function(*arguments)
        finally:
            self.last_ms = 1e3 * (thread_time() - start - self._compiling_s)
            event.unregister("numba:compiler_lock", self)

    def on_start(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._compiling_s -= 0.0 if self._depth else thread_time()
            self._depth += 1

    def on_end(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth -= 1
            self._compiling_s += 0.0 if self._depth else thread_time()


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that the job can stop between steps."""
    asked = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield asked
        return

    def remember(*_: Any) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, remember)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
