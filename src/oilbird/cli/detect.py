from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from oilbird.cli.options import Count, EstimatorFlags, Output, Switch, given


def command(
    capture: Path,
    /,
    *,
    chirp: Path | None = None,
    board: str | None = None,
    output: Output = None,
    model: Path | None = None,
    keep_static: Switch = False,
    cfar: Literal["os", "ca"] | None = None,
    false_alarm_rate: float | None = None,
    angles: Literal["fft", "capon", "music"] | None = None,
    lanes: Literal[2, 4] | None = None,
    sample_order: Literal["iq", "qi"] | None = None,
    jump: Annotated[int, Parameter(alias="-j", validator=validators.Number(gte=0))] = 0,
    n_scans: Annotated[Count, Parameter(alias="-n")] = None,
    running: EstimatorFlags | None = None,
) -> None:
    """Turn a TI radar's raw samples into heatmaps and points.

    Parameters
    ----------
    capture
        A DCA1000 .bin file or its folder, a .npy cube, or a UART log. With --model, also a folder of
        range-azimuth images.
    chirp
        The .cfg or mmWave Studio .json that the radar ran.
    board
        iwr6843isk, iwr6843ods, iwr6843aop, awr1843boost, awr1642boost, or a TOML file of antennas.
    model
        A detector from `oilbird train occupancy`, which takes CFAR's place.
    keep_static
        Also report what does not move.
    cfar
        Ordered-statistic, the default, or cell-averaging threshold.
    false_alarm_rate
        The chance that noise passes the threshold, per cell. The default is 1e-6.
    angles
        Capon and MUSIC are slower than the default, and can split two targets in one cell.
    lanes
        LVDS lanes of the capture, if the chirp file is silent or wrong.
    sample_order
        Whether I or Q comes first, likewise.
    jump
        First frame, counted from 0.
    n_scans
        How many frames to read.
    """
    from oilbird.workflows.detect import detect

    result = detect(
        capture,
        output,
        chirp=chirp,
        board=board,
        jump=jump,
        n_scans=n_scans,
        lanes=lanes,
        q_first=sample_order == "qi" if sample_order else None,
        model=model,
        progress=True,
        announce=lambda line: print(line, flush=True),
        keep_static=keep_static or None,
        cfar=cfar,
        false_alarm_rate=false_alarm_rate,
        angles=angles,
        **given(running),
    )
    summary = result.summary
    print(
        f"Frames: {summary['frames']}, at {summary['estimator_ms']:.1f} ms each. Points: {summary['points']}."
    )
    if summary["incomplete_frames"]:
        print(f"Frames that lost samples: {len(summary['incomplete_frames'])}; summary.json lists them.")
    if summary["frames_with_interference"]:
        print(f"Frames in which interference was blanked: {summary['frames_with_interference']}.")
    print(f"Report: {result.folder / 'report.html'}")
