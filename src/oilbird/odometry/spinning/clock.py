"""Repair of scan times. The antenna turns steadily, whatever the recording computer's stamps say.

A stamp taken on arrival can be late but never early. One long interval is therefore either lost scans or
a stalled computer. Registration decides where it can. Where it cannot, the next stamps do: after a stall
they come quickly until they have caught up.
"""

from collections import Counter, deque
from itertools import pairwise
from statistics import median
from typing import NamedTuple

ON_TIME = 0.15  # of a period
MAX_STALL_S = 2.5
CATCHING_UP = 0.97  # intervals shorter than this share of the period, as a rule
FASTEST_CATCH_UP = 1.1
PACE_SCANS = 8
STAMP_GAIN = 0.4  # stamps jitter more than the antenna does
MAX_REVISED_SCANS = 150


class Gap(NamedTuple):
    scan: int
    """The first scan after the gap."""
    missing: int


class SweepClock:
    def __init__(self) -> None:
        self.times_ns: list[int] = []
        """One per scan. Recent ones may be revised."""
        self._stamps_ns: list[int] = []
        self._spans_ns: list[int] = []  # the least time that can have passed since the scan before
        self._period_ns = 0
        self._paces: deque[float] = deque(maxlen=PACE_SCANS)  # intervals since the last long one, in periods
        self._late_scans = 0
        self._settled = -1  # the last scan known to be on time
        self._unread: Counter[int] = Counter()  # by the scan that follows them
        self._last_unread_ns = 0

    def possible_turns(self, stamp_ns: int, period_s: float, beams_stamped: bool) -> range:
        """How many turns may have passed since the last scan. Empty for a repeated or stale scan."""
        if not self.times_ns:
            return range(1, 2)
        self._retract_leap(stamp_ns)
        interval_s = (stamp_ns - self._stamps_ns[-1]) / 1e9
        if interval_s <= 0 or (stamp_ns - self.times_ns[-1]) / 1e9 < 0.3 * period_s:
            return range(0)
        fewest = 1 + self._unread[len(self.times_ns)]
        stated = max(fewest, round(interval_s / period_s))
        irregular = len(self.times_ns) > 1 and not self._paces  # stalls do not come in a row
        if stated == fewest or beams_stamped or irregular or interval_s > 2 * MAX_STALL_S:
            return range(stated, stated + 1)
        on_time = self._settled == len(self.times_ns) - 1
        most = stated if on_time else round(interval_s / period_s * FASTEST_CATCH_UP)
        return range(max(fewest, stated - round(MAX_STALL_S / period_s)), most + 1)

    def skip(self, stamp_ns: int, period_s: float) -> None:
        """Count an unreadable scan as a turn, unless it only repeats the one before."""
        if self.times_ns and stamp_ns - max(self._stamps_ns[-1], self._last_unread_ns) > period_s * 0.3e9:
            self._unread[len(self.times_ns)] += 1
            self._last_unread_ns = stamp_ns

    def advance(self, stamp_ns: int, turns: int | None, period_s: float, beams_stamped: bool) -> None:
        """`turns` is None where registration could not count them."""
        possible, scan = self.possible_turns(stamp_ns, period_s, beams_stamped), len(self.times_ns)
        self._period_ns, fewest = round(period_s * 1e9), 1 + self._unread[scan]
        # A gap that only the stamps vouch for may yet turn out to be shorter.
        self._spans_ns.append((turns if turns and len(possible) > 1 else fewest) * self._period_ns)
        expected = self.times_ns[-1] + (turns or possible[-1]) * self._period_ns if scan else stamp_ns
        if possible[-1] > fewest:
            self._paces.clear()
        elif scan:
            self._paces.append((stamp_ns - self._stamps_ns[-1]) / (fewest * self._period_ns))
        self._stamps_ns.append(stamp_ns)
        self.times_ns.append(expected)

        lateness = stamp_ns - expected
        steady = len(self._paces) == PACE_SCANS and not self._is_catching_up()
        self._late_scans = self._late_scans + 1 if lateness > ON_TIME * self._period_ns else 0
        if beams_stamped:
            self.times_ns[-1], self._settled = stamp_ns, scan
        elif self._late_scans:
            lasting = steady and self._late_scans >= PACE_SCANS
            if lasting or (len(possible) == 1 and possible[0] > fewest) or lateness > MAX_STALL_S * 1e9:
                self._believe_stamps()
        elif steady:
            self.times_ns[-1], self._settled = expected + round(STAMP_GAIN * lateness), scan
        elif lateness < 0:
            self._revise(self.times_ns, stamp_ns)

    def finish(self) -> None:
        if self._paces and not self._is_catching_up() and self._lateness(-1) > self._period_ns / 2:
            self._believe_stamps()

    def gaps(self) -> list[Gap]:
        turns = (round((b - a) / self._period_ns) for a, b in pairwise(self.times_ns))
        gaps = (Gap(scan, count - 1 - self._unread[scan]) for scan, count in enumerate(turns, 1))
        return [gap for gap in gaps if gap.missing > 0]

    def late_count(self) -> int:
        return sum(self._lateness(scan) > self._period_ns / 2 for scan in range(len(self.times_ns)))

    def _believe_stamps(self) -> None:
        self._revise(self._stamps_ns, self._stamps_ns[-1])

    def _revise(self, limits_ns: list[int], last_ns: int) -> None:
        """From the last scan back, make each unsettled time as late as its limit and the next scan allow."""
        last = len(self.times_ns) - 1
        first = max(self._settled + 1, last - MAX_REVISED_SCANS)
        revised = [last_ns]
        for scan in range(last - 1, first - 1, -1):
            revised.append(min(limits_ns[scan], revised[-1] - self._spans_ns[scan + 1]))
        earliest = self.times_ns[first - 1] if first else revised[-1] - self._period_ns
        for scan, time_ns in enumerate(reversed(revised), first):
            earliest = self.times_ns[scan] = max(time_ns, earliest + self._period_ns // 4)

    def _retract_leap(self, stamp_ns: int) -> None:
        """One stamp from the future must not make every later scan look stale."""
        stamps = self._stamps_ns
        if len(stamps) > 1 and stamps[-2] + self._period_ns < stamp_ns < stamps[-1] - MAX_STALL_S * 1e9:
            stamps[-1] = self.times_ns[-1] = stamp_ns - self._period_ns

    def _is_catching_up(self) -> bool:
        return median(self._paces) < CATCHING_UP

    def _lateness(self, scan: int) -> int:
        return self._stamps_ns[scan] - self.times_ns[scan]
