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
