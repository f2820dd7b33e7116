"""Every verb on a tiny input and on a large one, as a command and as a second call in one process.

python benchmarks/verbs.py FOLDER [NAME ...]

The inputs are simulated into FOLDER, and kept there. They take about 4 GB.
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import common  # noqa: F401
import matplotlib

COMMAND = Path(sys.executable).with_name("oilbird")
WORLD = "--town 31 --seed 31 --route wander"
INPUTS = {  # how to make it, and its tiny and its large size
    "spinning": (f"spinning {{}} {WORLD} --start-speed 10 --length", 40, 9000),
    "car": (f"car {{}} {WORLD} --start-speed 10 --length", 40, 9000),
    "4d": (f"4d {{}} {WORLD} --start-speed 10 --length", 40, 9000),
    "camera": (f"camera {{}} {WORLD} --length", 20, 1500),
    "drone": ("drone {} --room 31 --seed 31 --seconds", 20, 200),
    "paired": ("paired {} --seed 31 --seconds", 10, 100),
}
JOBS = {  # its input, and its arguments
    "info": ("spinning", "info spinning"),
    "run spinning": ("spinning", "run spinning -o spinning.out"),
    "run car": ("car", "run car -o car.out"),
    "run 4d": ("4d", "run 4d -o 4d.out"),
    "run camera": ("camera", "run camera -o camera.out"),
    "localize spinning": ("spinning", "localize spinning --map spinning.out -o out"),
    "localize car": ("car", "localize car --map car.out -o out"),
    "localize 4d": ("4d", "localize 4d --map 4d.out -o out"),
    "localize camera": ("camera", "localize camera --map camera.out -o out"),
    "merge": ("spinning", "merge spinning.out spinning.out -o out"),
    "eval": ("car", "eval car.out/poses_tum.txt car.out/poses_tum.txt"),
    "places radar": ("spinning", "places spinning -o out"),
    "places images": ("camera", "places camera/mav0/cam0/data --descriptor vlad -o out"),
    "detect": ("drone", "detect drone --chirp drone/profile.cfg --board iwr6843ods -o out"),
    "drone calibrate": ("drone", "drone calibrate drone -o drone.out"),
    "drone track": ("drone", "drone track drone --calibration drone.out -o out"),
    "train": ("paired", "train imagine paired --steps 100 --threads 1 -o paired.out"),
    "imagine": ("paired", "imagine paired --model paired.out --threads 1 -o out"),
}


TWICE = """
import os, sys, tempfile, time
from oilbird.cli import main
for _ in range(2):
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        start = time.process_time()
        main(sys.argv[1:])
print(round(time.process_time() - start, 2))
"""


def as_command(arguments):
    """With an empty cache of descriptors, or a second run would skip its work."""
    start = perf_counter()
    with TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "MPLCONFIGDIR": matplotlib.get_cachedir()}
        job = subprocess.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(job.pid, 0)
    seconds = f"{usage.ru_utime + usage.ru_stime:.2f} s of CPU in {perf_counter() - start:.1f}"
    return f"{seconds}, {usage.ru_maxrss / 1024:.0f} MB" + " FAILED" * bool(status)


def as_call(arguments):
    """In a process of its own, as a child's peak memory starts from its parent's."""
    job = subprocess.run([sys.executable, "-c", TWICE, *arguments], capture_output=True, text=True)
    return f"{job.stdout.splitlines()[-1]} s of CPU"


def measure(folder, names):
    print("help:", as_command(["--help"]))
    for name in names:
        kind, arguments = JOBS[name]
        recipe, *sizes = INPUTS[kind]
        for label, size in zip(("tiny", "large"), sizes, strict=True):
            (folder / label).mkdir(parents=True, exist_ok=True)
            with chdir(folder / label):
                if not Path(kind).exists():
                    print(
                        f"simulate {kind}, {label}:",
                        as_command(["simulate", *recipe.format(kind).split(), str(size)]),
                    )
                call = f"; as a call, {as_call(arguments.split())}" if label == "tiny" else ""
                print(f"{name}, {label}: {as_command(arguments.split())}{call}", flush=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1]).absolute(), sys.argv[2:] or JOBS)
