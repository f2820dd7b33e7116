"""From several maps to one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.report.merge import write_merge_report
from oilbird.slam import merge as merging
from oilbird.slam.map import Map
from oilbird.workflows.maps import write_map
from oilbird.workflows.results import ResultFolder


def merge(maps: Sequence[StrPath], output: StrPath) -> dict[str, Any]:
    """What `oilbird merge` does. Returns the summary, whose `left_out` names maps that overlap no other."""
    if len(maps) < 2:
        raise InputError("merging needs at least two maps")
    loaded, names = [Map.load(path) for path in maps], [str(Path(path)) for path in maps]
    merged = merging.merge(loaded)
    if len(merged.joined) < 2:
        raise InputError(f"no overlap was found between {', '.join(names)}, so nothing was merged")
    folder = ResultFolder(output, "merged", inputs=maps)
    grid = write_map(merged.map, folder.draft)
    summary = folder.write_summary(
        {
            "merged": [names[k] for k in merged.joined],
            "left_out": [names[k] for k in merged.left_out],
            "submaps": [len(loaded[k].submaps) for k in merged.joined],
            "loops": len(merged.map.loops),
            "origin": merged.map.origin,
        }
    )
    write_merge_report(folder.draft / "report.html", summary, merged.map, grid)
    folder.publish()
    return summary
