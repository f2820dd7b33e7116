"""What the benchmarks share. Import it first: it limits the numerical libraries to one thread."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
sys.path.append(str(SHARED))


def referee(trajectory, reference, **options):
    """The independent referee's scores. The reference is a trajectory too, or a TUM file."""
    from referee import score

    with TemporaryDirectory() as folder:
        trajectory.save(Path(folder, "estimate"))
        if not isinstance(reference, Path):
            reference.save(Path(folder, "reference"))
            reference = Path(folder, "reference")
        return score(Path(folder, "estimate"), reference, **options)


def main(*parts):
    """Run the functions that the command line names, or all of them."""
    import cv2

    cv2.setNumThreads(1)
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        print(f"\n== {name}", flush=True)
        by_name[name]()


def timed_feed(estimators, measurements):
    """Give each measurement to each estimator in turn. Returns their CPU times per scan, in ms."""
    from oilbird.workflows.progress import Stopwatch

    stopwatch, times, spent = Stopwatch(), [[] for _ in estimators], [0.0] * len(estimators)
    for measurement in measurements:
        for k, estimator in enumerate(estimators):
            estimate = stopwatch.call(estimator.add, measurement)
            spent[k] += stopwatch.last_ms
            if estimate is not None:
                times[k].append(spent[k])
                spent[k] = 0.0
    return times
