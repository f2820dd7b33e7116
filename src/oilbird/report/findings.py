"""A drive's summary in plain sentences, for the report and the terminal."""

from typing import Any, NamedTuple


class Verdict(NamedTuple):
    level: str
    """good, mixed or bad."""
    text: str


def verdict(summary: dict[str, Any]) -> Verdict:
    scans, tracked, localizing = summary["scans"], summary["tracked"], "first_fix" in summary
    arbitrary = summary.get("scale") == "arbitrary"
    others = [f"{summary[s]} {s}" for s in ("degenerate", "coasting", "lost", "skipped") if summary[s]]
    text = (
        f"Tracked {tracked} of {scans} scans over {summary['distance_m']:.0f} {'units' if arbitrary else 'm'}"
    )
    text += f" ({', '.join(others)})." if others else "."
    lost = summary["lost"] - (summary.get("first_fix") or 0)
    if localizing:
        found = summary["first_fix"]
        text = (
            "Never found in this map, so no pose was written."
            if found is None
            else f"Found at scan {found}. {text}"
        )
    elif lost:
        text += " Track was lost, so the parts of the drive may not fit together."
    if arbitrary and not summary["camera"]["segments"] and summary["degenerate"]:
        text += " The camera never moved enough to measure depth, so only its rotation is given."
    elif arbitrary:
        text += " The scale is arbitrary, as one camera cannot measure it."
    if summary["interrupted"]:
        text += " Stopped before the end of the recording."
    doubtful = lost + summary["degenerate"] + summary["coasting"]
    if tracked < scans / 2 and not (localizing and tracked):
        return Verdict("bad", text)
    return Verdict("mixed" if lost or doubtful > 0.02 * scans or summary["interrupted"] else "good", text)


def accuracy(summary: dict[str, Any]) -> str | None:
    if not (scores := summary["evaluation"]):
        return None
    text = f"Against the reference: ATE {scores['ate_m']:.2f} m"
    text += " with the scale fitted" * (summary.get("scale") == "arbitrary")
    text += "" if scores["drift_percent"] is None else f", drift {scores['drift_percent']:.2f} %"
    text += f", at a clock offset of {scores['clock_offset_s']:+.2f} s." if scores["clock_offset_s"] else "."
    if summary["origin"] and "range_to_map" not in summary:
        text += " GPS shaped this map, so GPS is no longer an independent reference."
    return text


def sensor_findings(summary: dict[str, Any]) -> list[str]:
    lines = []
    if gyro := summary.get("gyro"):
        line = f"The gyro was {gyro['verdict']}."
        if gyro["bias_rad_s"] is not None:
            line += f" Its bias is {gyro['bias_rad_s']:+.5f} rad/s."
        if gyro["clock_offset_s"] is not None:
            line += f" Its clock reads {gyro['clock_offset_s']:+.2f} s against the radar's."
        lines.append(line)
    if camera := summary.get("camera"):
        lines.append(
            f"The camera used {camera['features']} features. Keyframes: {camera['keyframes']}, "
            f"segments: {camera['segments']}, relocalizations: {camera['relocalizations']}."
        )
    if fusion := summary.get("fusion"):
        lines.append(
            f"The camera was in step with the radar on {fusion['healthy_scans']} scans, and helped on "
            f"{fusion['rescued_scans']} that the radar did not track."
        )
    if gaps := summary.get("gaps"):
        listed = ", ".join(f"{gap['missing']} before {gap['time_s']:.2f} s" for gap in gaps[:10])
        lines.append(f"Scans are missing: {listed}{', and more in summary.json' * (len(gaps) > 10)}.")
    if late := summary.get("late_stamps"):
        lines.append(f"{late} scans were stamped late. The outputs carry the repaired times.")
    if beams := summary.get("lost_beams"):
        lines.append(f"The radar's driver lost {beams} beams. Those after each loss were turned back.")
    return lines + summary.get("findings", [])
