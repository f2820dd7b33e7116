"""Numba fails outright where it can write neither beside the code nor at home, as in many containers."""

import os
import sys
from pathlib import Path


def provide_kernel_cache() -> None:
    beside, home = Path(__file__).with_name("__pycache__"), Path(os.path.expanduser("~"))  # noqa: PTH111
    at_home = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache", "numba")
    if os.environ.get("NUMBA_CACHE_DIR") or _is_writable(beside) or _is_writable(at_home):
        return
    from tempfile import gettempdir, mkdtemp

    folder = Path(gettempdir(), f"oilbird-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    # What is in it gets run, so nobody else may have made it.
    is_own = (folder.lstat().st_uid, folder.lstat().st_mode) == (os.getuid(), 0o40700)
    os.environ["NUMBA_CACHE_DIR"] = str(folder) if is_own else mkdtemp()
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _is_writable(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
