"""The few lines that a finished job leaves in the terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oilbird.workflows.drive import Result


def print_result(result: "Result") -> None:
    from oilbird.report import findings

    summary = result.summary
    loops = "" if "first_fix" in summary else f"Loops closed: {summary['loops']}. "
    lines = [
        *summary["notes"],
        *findings.sensor_findings(summary),
        findings.verdict(summary).text,
        f"{loops}The estimator took {summary['estimator_ms']:.1f} ms a scan.",
        findings.accuracy(summary),
        f"Report: {result.folder / 'report.html'}",
    ]
    print(*filter(None, lines), sep="\n")
