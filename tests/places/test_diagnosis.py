import numpy as np
import pytest
from places.routes import given, route, seen_again, walk

from oilbird.places import Database, Thumbnail, choose_stages, diagnose

ROUTE = route(400)


def test_a_plain_route_shows_nothing_but_its_order():
    found = diagnose(given(ROUTE))
    assert found.ordered
    assert (found.stopped, found.blank, found.condition_count) == (0, 0, 1)
    assert max(found.looped, found.aliased) < 0.02


@pytest.mark.parametrize("count", [1, 2, 5, 30, 400])
def test_a_shuffled_set_is_unordered_even_where_order_is_expected(count):
    random = np.random.default_rng(0)
    shuffles = (given(random.permutation(ROUTE[:count])) for _ in range(10))
    assert not any(diagnose(frames, expect_order=True).ordered for frames in shuffles)


def test_shuffled_pictures_are_unordered_too():
    pictures = Database.from_frames(walk(np.random.default_rng(0).permutation(100)), Thumbnail())
    found = diagnose(pictures, expect_order=True)
    assert (found.ordered, found.condition_count) == (False, 1)


def test_stops_loops_aliases_and_blanks_are_measured():
    def found(frames):
        return diagnose(given(seen_again(ROUTE[frames], noise=0.2)))

    assert found(np.r_[0:150, np.full(100, 150), 150:300]).stopped == pytest.approx(0.25, abs=0.04)
    assert found(np.r_[0:300, 50:150]).looped == pytest.approx(0.5, abs=0.06)
    twins = np.arange(400)
    twins[5:200:10] = np.random.default_rng(0).permutation(twins[205::10])
    assert found(twins).aliased == pytest.approx(0.1, abs=0.03)
    assert diagnose(given(ROUTE * (np.arange(400) % 10 > 0)[:, None])).blank == pytest.approx(0.1)


def test_conditions_are_found_in_pictures_and_in_descriptors():
    pictures = Database.from_frames(walk(range(60)) + walk(range(60), night=True), Thumbnail())
    vectors = given(np.vstack([ROUTE[:60] + route(1, 1), ROUTE[:60] + route(1, 2)]))
    for frames in (pictures, vectors):
        found = diagnose(frames)
        assert (found.conditions != found.conditions[0]).tolist() == [False] * 60 + [True] * 60
        assert choose_stages(frames, found, None)[0].standardize == "condition"
    assert diagnose(pictures[:60] + pictures[:60]).condition_count == 1


def test_order_is_used_only_where_it_exists_and_is_allowed():
    def chosen(queries, **options):
        stages, _ = choose_stages(given(ROUTE), diagnose(given(ROUTE)), diagnose(given(queries)), **options)
        return stages.sequence, stages.standardize

    assert chosen(ROUTE) == ("filter", "online")
    assert chosen(ROUTE, single_frame=True) == ("none", "set")
    assert chosen(np.random.default_rng(0).permutation(ROUTE)) == ("none", "set")
    assert chosen(seen_again(ROUTE[[7] * 50], noise=0.2)) == ("none", "database")
