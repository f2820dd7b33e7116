"""Putting a bag's topics on one clock."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from oilbird.geometry import Array

OTHER_CLOCK_NS = 2 * 10**9  # no driver is this late, so stamps further off are from another clock
TRIGGER_WITHIN_NS = 300_000_000


@dataclass(eq=False)
class Stamps:
    """What the messages of one topic say about time."""

    topic: str
    _rows: array = field(default_factory=lambda: array("q"))

    def add(self, number: int, stated_ns: int, received_ns: int) -> None:
        self._rows.extend((number, stated_ns, received_ns))

    def __len__(self) -> int:
        return len(self._rows) // 3

    @property
    def columns(self) -> Array:
        """Sequence numbers, stated times and bag times."""
        return np.array(self._rows, np.int64).reshape(-1, 3).T

    @property
    def stamped(self) -> Array:
        """A stamp that never changes is as good as none."""
        stated = self.columns[1]
        return (stated > 0) & (len(stated) < 3 or np.ptp(stated) > 0)

    @property
    def delay_ns(self) -> int | None:
        """The usual bag time less stated time."""
        _, stated, received = self.columns
        delays = np.sort((received - stated)[self.stamped])
        return int(delays[len(delays) // 2]) if len(delays) else None


class Clock:
    """That of the first topic with stamps, or else the bag's."""

    def __init__(self, topics: list[Stamps], triggers: list[Stamps], notes: list[str]) -> None:
        self._delay_ns = next((delay for each in topics if (delay := each.delay_ns) is not None), 0)
        self._triggers, self._notes = triggers, notes

    def times_ns(self, stamps: Stamps) -> Array:
        numbers, stated, received = stamps.columns
        delay_ns, stamped = stamps.delay_ns, stamps.stamped
        times = np.where(stamped, stated, received - (self._delay_ns if delay_ns is None else delay_ns))
        if not stamped.all():
            source = "bag time"
            for trigger in self._triggers if delay_ns is None else ():
                if (triggered := _by_trigger(numbers, times, trigger)) is not None:
                    times, source = triggered, f"bag time and the matching triggers on {trigger.topic}"
                    break
            self._notes.append(
                f"{stamps.topic}: {(~stamped).sum()} of {len(times)} header stamps are zero or frozen, "
                f"and were repaired from {source}."
            )
        if delay_ns is not None and abs(shift_ns := delay_ns - self._delay_ns) > OTHER_CLOCK_NS:
            times = times + shift_ns
            self._notes.append(
                f"{stamps.topic} is stamped by another clock, and was moved by {shift_ns / 1e9:+.3f} s, "
                "going by bag time."
            )
        return times


def _by_trigger(numbers: Array, rough_ns: Array, trigger: Stamps) -> Array | None:
    """Hardware triggers are published as bare headers, numbered like the scans that they start."""
    trigger_numbers, stated, _ = trigger.columns
    rows = np.searchsorted(trigger_numbers, numbers).clip(max=len(stated) - 1)
    lateness = rough_ns - stated[rows]
    matched = (trigger_numbers[rows] == numbers) & (np.abs(lateness) < TRIGGER_WITHIN_NS)
    if matched.mean() < 0.9 or not (np.diff(numbers) > 0).all():
        return None
    return np.where(matched, stated[rows], rough_ns - int(np.median(lateness[matched])))
