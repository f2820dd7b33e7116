import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve, top_k_accuracy_score

from oilbird.geometry import se2
from oilbird.metrics.places import Ranking, evaluate_places
from oilbird.metrics.places_truth import PairTruth, PoseTruth, Truth


def scored(scores, truth, **options):
    return evaluate_places(Ranking(np.array(scores, float), **options), truth).summary


@pytest.mark.parametrize("decimals", [1, 8])
def test_both_tasks_agree_with_scikit_learn_even_with_ties(decimals):
    same = abs(np.arange(60)[:, None] - np.arange(60)) <= 1
    scores = (np.random.default_rng(0).standard_normal((60, 60)) + 1.5 * same).round(decimals)
    summary = scored(scores, Truth(tolerance=1))

    precision, recall, _ = precision_recall_curve(same.ravel(), scores.ravel())
    everything = summary["all_matches"]
    assert everything["auc"] == pytest.approx(average_precision_score(same.ravel(), scores.ravel()))
    assert everything["max_f1"] == pytest.approx(
        (2 * precision * recall / (precision + recall + 1e-15)).max()
    )
    assert everything["recall_at_100_precision"] == pytest.approx(recall[precision == 1].max())
    assert everything["mean_average_precision"] == pytest.approx(
        np.mean([average_precision_score(*row) for row in zip(same, scores, strict=True)])
    )
    right = same[np.arange(60), scores.argmax(axis=1)]
    assert summary["recall_at_1"] == pytest.approx(right.mean())
    assert summary["auc_of_right_matches"] == pytest.approx(
        average_precision_score(right, scores.max(axis=1))
    )
    assert summary["auc"] == pytest.approx(summary["auc_of_right_matches"] * right.mean())


def test_the_published_recall_on_sped(data):
    scores = np.load(data / "sped_scores" / "netvlad.npy")
    summary = scored(scores, Truth(tolerance=0))
    assert summary["recall_at_1"] == pytest.approx(0.679, abs=5e-4)
    assert summary["recall_at_5"] == pytest.approx(top_k_accuracy_score(np.arange(607), scores, k=5))
    assert [row["tolerance"] for row in summary["by_tolerance"]] == [0, 1, 3]
    assert np.mean([part["recall_at_1"] for part in summary["by_part"]]) == pytest.approx(0.679, abs=0.002)


def test_a_new_place_costs_precision_but_not_recall():
    truth = PairTruth(pairs=np.array([[0, 0], [1, 1]]), tolerance=0)
    summary = scored([[0.9, 0], [0, 0.5], [0.7, 0]], truth)
    assert (summary["recall_at_1"], summary["auc"]) == pytest.approx((1, (1 + 2 / 3) / 2))
    assert summary["extended_precision"] == pytest.approx(0.75)
    assert scored([[0.9, 0], [0, 0.5], [1, 0]], truth)["extended_precision"] == 0


def test_the_ignore_band_spares_precision_but_earns_no_recall():
    scores = [[0, 0.9, 0], [0, 0.5, 0], [0, 0, 0.4]]
    strict, lenient = (scored(scores, Truth(tolerance=0, ignore=band)) for band in (0, 1))
    assert strict["recall_at_1"] == lenient["recall_at_1"] == pytest.approx(2 / 3)
    assert (strict["recall_at_100_precision"], lenient["recall_at_100_precision"]) == pytest.approx(
        (0, 2 / 3)
    )


def test_matches_that_were_never_proposed_are_missed():
    summary = scored([[0.9], [0.8]], Truth(tolerance=1), frames=np.array([[0], [4]]), size=5)
    assert (summary["recall_at_20"], summary["all_matches"]["auc"]) == pytest.approx((1 / 2, 1 / 5))


def test_poses_match_by_distance_and_angle_and_not_within_one_visit():
    poses = se2.as_matrix(np.array([[0, 0, 0], [4, 0, 0], [4, 0, np.pi], [50, 0, 0], [1, 0, 0.1]]))
    common = {"tolerance": 5, "T_world_query": poses, "T_world_database": poses}
    assert (PoseTruth(**common).distances(4, 4) <= 5).tolist() == [True, True, True, False]
    assert (PoseTruth(**common, angle_deg=30).distances(4, 4) <= 5).tolist() == [True, True, False, False]
    online = PoseTruth(**common, driven_m=np.array([0, 4, 4, 50, 99]))
    assert scored(np.zeros((5, 5)), online, online=True)["queries_with_a_match"] == 1
