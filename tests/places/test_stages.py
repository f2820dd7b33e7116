import numpy as np
import pytest
from places.routes import given, route, seen_again, walk

from oilbird.errors import InputError
from oilbird.places import (
    Database,
    Descriptor,
    GridVlad,
    Index,
    Matcher,
    Pca,
    Stages,
    Thumbnail,
    Vocabulary,
    rerank,
)
from oilbird.places.vectors import unit

ROUTE = route(600)


def answers(database, queries, **stages):
    matches = list(Matcher(given(database), Stages(**stages)).match(given(queries)))
    return np.array([m.frame for m in matches]), np.array([m.accepted for m in matches])


def recall(found, truth):
    return np.mean(abs(found - truth) <= 1)


def test_the_exact_index_grows_and_keeps_to_the_rows_listed():
    index = Index()
    assert len(index.search(ROUTE[0], 3)[0]) == 0
    for vector in ROUTE[:50]:
        index.add(vector)
    rows, similarities = index.search(ROUTE[7], 5)
    assert rows.tolist() == np.argsort(-ROUTE[:50] @ ROUTE[7])[:5].tolist()
    assert similarities[0] == pytest.approx(1)
    assert index.search(ROUTE[7], 1, among=np.array([3, 8, 30]))[0].tolist() == [8]


def test_approximate_search_finds_what_exact_search_does():
    vectors, index = unit(np.random.default_rng(0).standard_normal((40_000, 128))), Index(approximate=True)
    for block in np.split(vectors, [1, 5000]):
        index.add(block)
    queries = seen_again(vectors[::400], noise=1.7)
    found = [index.search(query, 1)[0][0] for query in queries]
    assert np.mean(found == (queries @ vectors.T).argmax(axis=1)) >= 0.98
    assert index.search(vectors[10], 50, among=np.arange(20, 30_000))[0].min() >= 20


def test_pca_finds_the_strongest_axes():
    vectors = np.random.default_rng(0).standard_normal((500, 40)) * np.r_[np.ones(38), 5, 9]
    assert abs(Pca.fit(vectors + 20, 2).axes[[39, 38], [0, 1]]).min() > 0.98


def test_vlad_learns_clusters_and_sums_residuals():
    centres = 10 * np.eye(2)
    features = np.repeat(centres, 200, axis=0) + np.random.default_rng(0).normal(0, 0.3, (400, 2))
    words = Vocabulary.learn(features, words=2).words
    assert words[np.argsort(-words[:, 0])] == pytest.approx(centres, abs=0.1)
    assert Vocabulary(centres).describe(np.array([[13, 0], [10, 4]])) == pytest.approx([0.6, 0.8, 0, 0])


def test_agreement_needs_the_same_arrangement():
    random = np.random.default_rng(0)
    grid = random.standard_normal((12, 24, 32))
    scrambled = random.permutation(grid.reshape(-1, 32)).reshape(grid.shape)
    assert rerank.agreement(grid, grid) == pytest.approx(1, abs=1e-3)
    assert rerank.agreement(grid[:, :20], grid[:, 4:]) > 0.7
    assert rerank.agreement(grid, scrambled) < 0.1


@pytest.mark.parametrize("method", ["set", "online", "condition"])
def test_standardization_removes_a_condition(method):
    database, queries = ROUTE + 2 * route(1, 5), seen_again(ROUTE, 1.0) + 4 * route(1, 6)
    assert recall(answers(database, queries, standardize="none")[0], np.arange(600)) < 0.7
    assert recall(answers(database, queries, standardize=method)[0][100:], np.arange(100, 600)) > 0.95


@pytest.mark.parametrize("stages", [{}, {"search": "approximate"}, {"pca": 100}])
def test_the_filter_follows_changes_of_speed_a_reversal_and_a_jump(stages):
    truth = np.r_[40:120:0.7, 120:300:1.4, 300:220:-1, 450:560].round().astype(int)
    queries = seen_again(ROUTE[truth], noise=3.3)
    assert recall(answers(ROUTE, queries, **stages)[0], truth) < 0.75
    assert recall(answers(ROUTE, queries, sequence="filter", **stages)[0], truth) > 0.88


def test_the_filter_holds_through_a_stop_where_seqslam_does_not():
    steps = np.r_[0:60, np.full(80, 60), 61:120]
    queries, truth = seen_again(seen_again(ROUTE[100:220], 2.0)[steps], 0.1, seed=2), 100 + steps
    found, accepted = answers(ROUTE, queries, sequence="filter")
    assert recall(found, truth) > 0.97
    assert accepted[130:140].all()
    baseline = answers(ROUTE, queries, sequence="seqslam")[0]
    assert recall(baseline[10:60], truth[10:60]) > 0.95 > recall(baseline[70:140], truth[70:140])


@pytest.mark.parametrize("sequence", ["none", "filter"])
def test_new_places_are_refused(sequence):
    queries = seen_again(np.vstack([ROUTE[:100], route(200, seed=9), ROUTE[300:400]]), noise=1.0)
    _, accepted = answers(ROUTE, queries, sequence=sequence)
    assert accepted[103:300].mean() < 0.02
    assert min(accepted[:100].mean(), accepted[300:].mean()) > 0.85


@pytest.mark.parametrize("sequence", ["none", "filter"])
def test_places_are_told_apart_where_all_frames_agree_well(sequence):
    class Corridor(Descriptor):
        candidates, decoys, chance = 10, 3, 0.1

        def verify(self, query, candidate):
            return 0.21 + 0.11 * float(query @ candidate > 0.4)

    descriptor = Corridor()
    queries = seen_again(np.vstack([ROUTE[:100], route(100, seed=9)]), noise=1.5)
    matcher = Matcher(Database.from_frames(ROUTE[:100], descriptor), Stages(sequence=sequence))
    accepted = np.array(
        [match.accepted for match in matcher.match(Database.from_frames(queries, descriptor))]
    )
    assert accepted[:100].mean() > 0.9
    assert accepted[103:].mean() < 0.05


def test_no_answer_depends_on_a_later_frame_and_live_is_the_same():
    queries, stages = seen_again(ROUTE[200:500], noise=3), Stages(sequence="filter")
    whole = list(Matcher(given(ROUTE), stages).match(given(queries)))[:40]
    live = Matcher(given(ROUTE), stages)
    for match, query in zip(whole, queries, strict=False):
        assert live.add(query).scores == pytest.approx(match.scores, abs=1e-4)


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_online_finds_the_loop_and_not_the_stop(search):
    truth = np.r_[0:100, np.full(60, 100), 100:200, 20:80]
    drive = given(seen_again(ROUTE[truth], noise=0.3))
    matches = list(Matcher(drive, Stages(sequence="filter", search=search)).match_past())
    assert matches[0].frame == -1
    assert not any(match.accepted for match in matches[:260])
    assert recall(np.array([match.frame for match in matches[262:]]), truth[262:]) == 1


@pytest.mark.parametrize("make", [Thumbnail, GridVlad.hand_made])
def test_images_are_recognised_at_night_and_blank_ones_never(make):
    dark = np.zeros((112, 160, 3), np.uint8)
    matcher = Matcher(Database.from_frames([*walk(range(30)), dark], make()), Stages())
    assert [matcher.add(image).frame for image in walk([21, 4, 13], night=True)] == [21, 4, 13]
    assert not matcher.add(dark).accepted


def test_descriptors_of_another_kind_are_refused():
    with pytest.raises(InputError, match="128 values and given of 64 values"):
        answers(ROUTE, route(5, width=64))
