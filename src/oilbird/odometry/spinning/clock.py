"""Repair of scan times. The antenna turns steadily, whatever the recording computer's stamps say.

A stamp can be late but never early. A long interval is therefore either lost scans or a stalled
computer; the tracker decides by registration, and the stamps that follow can overrule it.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

ON_TIME = 0.15  # of a period
SETTLE_SCANS = 12  # lateness that has not shrunk after this many scans is a gap
CATCH_UP = 1.12  # how much faster than the antenna a late computer stamps
STAMP_GAIN = 0.1  # for stamps taken on arrival; they jitter far more than the antenna does


class Gap(NamedTuple):
    scan: int
    """The first scan after the gap."""
    missing: int


class SweepClock:
    def __init__(self) -> None:
        self.times_ns: list[int] = []
        """One per scan. Recent ones may be revised."""
        self.stamps_ns: list[int] = []
        self._period_ns = 0
        self._late_since: int | None = None
        self._unsure_from: int | None = 0  # these times rest on a stamp that may itself have been late
        self._on_time_scans = 0
        self._unread: Counter[int] = Counter()  # by the scan that follows them
        self._last_unread_ns = 0

    def possible_turns(self, stamp_ns: int, period_s: float) -> range:
        """How many turns may have passed since the last scan. Empty for a repeated or stale scan."""
        if not self.times_ns:
            return range(1, 2)
        interval = (stamp_ns - self.stamps_ns[-1]) / 1e9 / period_s
        elapsed = (stamp_ns - self.times_ns[-1]) / 1e9 / period_s
        if interval <= 0 or elapsed < 0.3:
            return range(0)
        fewest = 1 + self._unread[len(self.times_ns)]
        if interval < fewest + 0.5:
            return range(fewest, fewest + 1)
        # While the clock is unsure, a computer that is catching up may be hiding part of the gap.
        return range(fewest, 1 + round(elapsed if self._unsure_from is None else elapsed * CATCH_UP))

    def skip(self, stamp_ns: int, period_s: float) -> None:
        """Count an unreadable scan as a turn, unless it only repeats the one before."""
        if self.times_ns and stamp_ns - max(self.stamps_ns[-1], self._last_unread_ns) > period_s * 0.3e9:
            self._unread[len(self.times_ns)] += 1
            self._last_unread_ns = stamp_ns

    def advance(self, stamp_ns: int, turns: int | None, period_s: float, beams_stamped: bool) -> None:
        """`turns` is None where registration could not count them, and the stamp must be believed."""
        self._period_ns, scan = round(period_s * 1e9), len(self.times_ns)
        if turns is None and scan:
            possible = self.possible_turns(stamp_ns, period_s)
            turns = possible[0] if len(possible) == 1 else None
        expected = self.times_ns[-1] + turns * self._period_ns if scan and turns else stamp_ns
        if not turns and self._unsure_from is None:
            self._unsure_from, self._on_time_scans = scan, 0
        self.stamps_ns.append(stamp_ns)
        self.times_ns.append(expected)

        lateness, tolerance = stamp_ns - expected, ON_TIME * self._period_ns
        self._on_time_scans = self._on_time_scans + 1 if abs(lateness) <= tolerance else 0
        if lateness > tolerance:
            self._late_since = scan if self._late_since is None else self._late_since
            self._accept_lasting_lateness(self._late_since)
            return
        self._late_since = None
        if lateness < -tolerance:
            self._shift(scan if self._unsure_from is None else self._unsure_from, lateness)
        elif beams_stamped or self._unsure_from is None:
            self.times_ns[-1] += lateness if beams_stamped else round(STAMP_GAIN * lateness)
        if self._on_time_scans > SETTLE_SCANS:
            self._unsure_from = None

    def gaps(self) -> list[Gap]:
        turns = (round((b - a) / self._period_ns) for a, b in pairwise(self.times_ns))
        gaps = (Gap(scan, count - 1 - self._unread[scan]) for scan, count in enumerate(turns, 1))
        return [gap for gap in gaps if gap.missing > 0]

    def late_count(self) -> int:
        return sum(self._lateness(scan) > self._period_ns / 2 for scan in range(len(self.times_ns)))

    def _accept_lasting_lateness(self, since: int) -> None:
        recent = range(len(self.times_ns) - SETTLE_SCANS, len(self.times_ns))
        if recent.start < since:
            return
        lateness = [self._lateness(scan) for scan in recent]
        if max(lateness[: SETTLE_SCANS // 2]) - min(lateness) < ON_TIME * self._period_ns:
            jump = max(range(since, recent.stop), key=lambda k: self._lateness(k) - self._lateness(k - 1))
            self._shift(jump, min(self._lateness(scan) for scan in range(jump, recent.stop)))
            self._late_since = None

    def _shift(self, first: int, by_ns: int) -> None:
        if first:  # never past the scan before
            by_ns = max(by_ns, self.times_ns[first - 1] - self.times_ns[first] + self._period_ns // 4)
        self.times_ns[first:] = [time + by_ns for time in self.times_ns[first:]]

    def _lateness(self, scan: int) -> int:
        return self.stamps_ns[scan] - self.times_ns[scan]
