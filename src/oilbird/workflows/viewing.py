"""The live view, which is not even imported unless it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from oilbird.estimate import Estimate
from oilbird.extras import require
from oilbird.formats import Recording
from oilbird.sensors import Measurement

if TYPE_CHECKING:
    from oilbird.report.viewer import Canvas
    from oilbird.slam.localizer import Localizer
    from oilbird.slam.system import Slam
    from oilbird.workflows.config import Config

RRD = "view.rrd"


def require_viewer() -> None:
    require("viewer", "the viewer needs", "rerun")


@contextmanager
def canvas(
    visualize: bool,
    rrd: bool,
    folder: Path,
    notes: list[str],
    pictures: Sequence[str] = (),
    optical: bool = False,
) -> "Iterator[Canvas | None]":
    if not (visualize or rrd):
        yield None
        return
    require_viewer()
    from oilbird.report.viewer import canvas_on, has_display

    if visualize and not has_display():
        notes.append(f"There is no display, so the view is saved. Open it with `rerun {RRD}`.")
        visualize, rrd = False, True
    with canvas_on(visualize, folder / RRD if rrd else None, pictures, optical) as opened:
        yield opened


@contextmanager
def drive_view(
    recording: Recording, estimator: "Slam | Localizer", config: "Config", folder: Path
) -> Iterator[Callable[[Measurement, Estimate | None], None] | None]:
    if not (config.visualize or config.rrd):
        yield None
        return
    from oilbird.report.drive_view import DriveViewer, pictures_of

    rig = recording.rig
    with canvas(
        config.visualize, config.rrd, folder, recording.notes, pictures_of(rig), not rig.radars
    ) as opened:
        assert opened
        viewer = DriveViewer(opened, estimator)
        yield viewer.show
        viewer.finish()
