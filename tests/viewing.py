"""Read back what was sent to Rerun."""

from collections import defaultdict

import pytest


def logged(path):
    """Each entity's rows, in the order of time."""
    entities = defaultdict(list)
    for part in pytest.importorskip("rerun.chunk").RrdReader(path).stream():
        if "time" in part.timeline_names:
            batch = part.to_record_batch()
            columns = [name for name in batch.schema.names if ":" in name]
            times = batch["time"].cast("int64").to_pylist()
            entities[part.entity_path] += zip(times, batch.select(columns).to_pylist(), strict=True)
    return {
        name: [row for _, row in sorted(rows, key=lambda pair: pair[0])] for name, rows in entities.items()
    }
