import numpy as np
import pytest

from oilbird.odometry.spinning.clock import Gap, SweepClock

TURNS = np.arange(120)


def follow(stamps_s, turns=None):
    """With no turns given, registration answers the fewest possible, as it does while parked."""
    clock = SweepClock()
    for k, stamp_s in enumerate(stamps_s):
        counted = 1 if turns is None or not k else int(turns[k] - turns[k - 1])
        possible = clock.possible_turns(round(stamp_s * 1e9), 0.25, beams_stamped=False)
        assert turns is None or counted in possible
        counted = max(counted, possible[0])
        clock.advance(round(stamp_s * 1e9), counted, 0.25, beams_stamped=False)
    clock.finish()
    return clock


def lateness(stall_at, seconds):
    return np.where(stall_at <= TURNS, np.maximum(seconds - 0.02 * (TURNS - stall_at), 0), 0)


@pytest.mark.parametrize("stall_at", [0, 30])
def test_a_stalled_computer_leaves_no_gap_and_its_stamps_are_repaired(stall_at):
    clock = follow(100 + 0.25 * TURNS + lateness(stall_at, 1.3))
    assert clock.gaps() == []
    assert np.array(clock.times_ns) / 1e9 == pytest.approx(100 + 0.25 * TURNS, abs=0.04)


@pytest.mark.parametrize("missing", [1, 3, 6, 4000])
def test_a_gap_while_parked_shows_because_the_stamps_never_catch_up(missing):
    stamps = 0.25 * (TURNS + missing * (TURNS >= 40))
    clock = follow(stamps)
    assert clock.gaps() == [Gap(40, missing)]
    assert np.array(clock.times_ns) / 1e9 == pytest.approx(stamps)


def test_a_counted_gap_stands_while_the_stamps_are_late():
    kept = np.delete(TURNS, [40, 41, 42])
    assert follow((0.25 * TURNS + lateness(30, 1.0))[kept], kept).gaps() == [Gap(40, 3)]


def test_an_unreadable_scan_is_a_turn_but_no_gap_and_a_repeat_is_neither():
    clock = follow(0.25 * TURNS[:20])
    assert not clock.possible_turns(clock.times_ns[-1] + 1000, 0.25, False)
    clock.skip(clock.times_ns[-1] + 1000, 0.25)
    clock.skip(5 * 10**9, 0.25)
    assert clock.possible_turns(5_250_000_000, 0.25, False) == range(2, 3)
    clock.advance(5_250_000_000, 2, 0.25, beams_stamped=False)
    assert clock.gaps() == []


@pytest.mark.parametrize(
    "turns",
    [2 * TURNS, np.r_[:40, 45:48], np.r_[:40, 140:142], 0.98 * TURNS, 1.05 * TURNS],
    ids=["half rate", "gap near the end", "long gap near the end", "fast antenna", "slow antenna"],
)
def test_true_stamps_are_kept(turns):
    assert np.array(follow(0.25 * turns).times_ns) / 1e9 == pytest.approx(0.25 * turns, abs=0.08)


def test_random_drops_while_parked_are_all_counted():
    kept = np.flatnonzero(np.random.default_rng(0).random(400) > 0.1)
    assert np.array(follow(0.25 * kept).times_ns) / 1e9 == pytest.approx(0.25 * kept, abs=0.01)


def test_one_stamp_from_the_future_does_not_end_the_drive():
    clock = follow(0.25 * TURNS + 3600 * (TURNS == 50))
    assert np.array(clock.times_ns) / 1e9 == pytest.approx(0.25 * TURNS)
