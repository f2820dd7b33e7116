"""What a second worker gains, and what a drive costs. It needs two idle cores.

python benchmarks/batch.py [COPIES]
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from common import DATA

COMMAND = Path(sys.executable).with_name("oilbird")


def timed(*arguments):
    start = perf_counter()
    subprocess.run([COMMAND, "batch", *arguments], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def main(copies=24):
    with TemporaryDirectory() as name:
        folder, seconds = Path(name), {}
        drives = [folder / f"drive_{number}" for number in range(int(copies))]
        for drive in drives:
            drive.symlink_to(DATA / "radiate_1549")
        for workers in "12":
            seconds[workers] = timed(*drives, "-o", folder / workers, "--workers", workers)
            print(f"{copies} drives, {workers} worker(s): {seconds[workers]:.1f} s", flush=True)
        again = timed(*drives, "-o", folder / "2")
        print(f"gain {seconds['1'] / seconds['2']:.2f}; again, unchanged: {again:.1f} s")
        megabytes = sum(path.stat().st_size for path in (folder / "2").rglob("*")) / 1e6
        print(f"{megabytes / len(drives):.1f} MB of results a drive")


if __name__ == "__main__":
    main(*sys.argv[1:])
