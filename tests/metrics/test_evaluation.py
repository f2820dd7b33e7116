import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from metrics.drives import as_gps, later, moved, rows, straight, town
from pytest import approx
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.formats.trajectories import read_trajectory
from oilbird.geometry import se2
from oilbird.metrics import evaluate


def noted(result, words):
    return any(words in note for note in result.notes)


def shaken(trajectory, seed):
    poses, random = trajectory.T_world_body.copy(), np.random.default_rng(seed)
    poses[:, :3, 3] += random.normal(0, 0.05, (len(poses), 3)).cumsum(axis=0)
    poses[:, :3, :3] @= Rotation.from_rotvec(random.normal(0, 0.01, (len(poses), 3))).as_matrix()
    return replace(trajectory, T_world_body=poses)


@pytest.mark.parametrize(("turn", "planar"), [((0, 0, 2), True), ((1, 0.5, 2), False)])
def test_the_world_frame_does_not_matter(turn, planar):
    estimate = moved(town(), turn)
    result = evaluate(estimate, town())
    assert result.planar == planar
    assert [result.ate_m, result.rpe_m, result.drift_percent] == approx([0, 0, 0], abs=1e-9)
    np.testing.assert_allclose(
        result.T_reference_estimate @ estimate.T_world_body, town().T_world_body, atol=1e-9
    )


def test_scale_is_always_fitted_and_applied_on_request():
    rigid, similar = (evaluate(town(stretch=1.02), town(), scale=scale) for scale in (False, True))
    assert rigid.fitted_scale == similar.fitted_scale == approx(1 / 1.02)
    assert rigid.ate_m == approx(0.02 * np.sqrt(town().positions.var(axis=0).sum()))
    assert [similar.ate_m, similar.drift_percent] == approx([0, 0], abs=1e-9)
    assert (rigid.alignment, similar.alignment) == ("rigid", "similarity")


def test_a_mirror_image_is_not_aligned_away():
    mirrored = se2.as_matrix(se2.from_matrix(town().T_world_body) * [1, -1, -1])
    assert evaluate(replace(town(), T_world_body=mirrored), town()).ate_m > 10


def test_a_straight_line_has_known_errors_and_says_what_it_cannot_show():
    result = evaluate(straight(speed=1.01), straight(speed=1))
    assert result.rpe_m == approx(0.0025)
    assert [(d.length_m, d.percent) for d in result.drift_by_length] == [(100, approx(1.0025))]
    assert noted(result, "straight line")


def test_a_position_only_reference_gives_only_ate():
    result = evaluate(town(), as_gps(town(), sigma_m=1))
    assert result.ate_m == approx(np.sqrt(2), rel=0.05)
    assert result.rpe_m is result.drift_percent is None
    assert noted(result, "positions only")


def test_a_parked_reference_has_neither_scale_nor_drift():
    result = evaluate(straight(speed=0.01), straight(speed=0), scale=True, clock_offset="auto")
    scores = json.loads(json.dumps(result.as_dict(), allow_nan=False))
    assert (scores["fitted_scale"], scores["drift_percent"], scores["alignment"]) == (None, None, "rigid")
    assert scores["ate_max_m"] == approx(0.75, abs=0.01)


def test_a_planar_estimate_is_not_blamed_for_hills():
    result = evaluate(town(), moved(town(), (0.02, 0, 0)))
    assert result.planar and noted(result, "in the plane")
    assert result.ate_m < 0.1 and not result.reference_positions[:, 2].any()
    hilly = town().T_world_body
    hilly[:, 2, 3] = 10 * np.sin(hilly[:, 0, 3] / 100)
    result = evaluate(town(), replace(town(), T_world_body=hilly))
    assert [result.ate_m, result.drift_percent] == approx([0, 0], abs=1e-9)


def test_different_body_frames_are_pointed_out():
    sideways = replace(town(), T_world_body=town().T_world_body @ se2.as_matrix(np.array([0, 0, np.pi / 2])))
    assert noted(evaluate(sideways, town()), "90° apart")
    assert not evaluate(town(), town()).notes


def test_gaps_are_not_bridged():
    result = evaluate(rows(town(), np.r_[:200, 260:600]), town())
    assert (result.pairs, result.coverage) == (540, 0.9)
    assert result.ate_m == approx(0, abs=1e-9)


@pytest.mark.parametrize(("estimate", "reference", "pairs"), [((2, 5), (0, 5), 599), ((0, 25), (2, 2), 119)])
def test_poses_are_interpolated_between_stamps(estimate, reference, pairs):
    dense = town(3000, period_s=0.05)
    result = evaluate(*(rows(dense, slice(first, None, step)) for first, step in (estimate, reference)))
    assert result.pairs == pairs
    assert result.ate_m < 0.02 and result.rpe_deg < 0.01


def test_spans_that_do_not_overlap_are_both_printed():
    with pytest.raises(
        InputError, match=r"1600001000\.000 to 1600001149\.750 s.*1600000000\.000 to 1600000149"
    ):
        evaluate(later(town(), 1000), town(), clock_offset="auto")
    assert evaluate(later(town(), 1000), town(), clock_offset=-1000).coverage == 1


def test_untimed_poses_pair_by_row():
    untimed = replace(town(), times_ns=np.arange(600), timed=False)
    assert evaluate(untimed, town()).ate_m == approx(0, abs=1e-9)
    with pytest.raises(InputError, match="599 rows and the reference 600"):
        evaluate(rows(untimed, slice(1, None)), town())


@pytest.mark.parametrize("scale", [False, True])
def test_agrees_with_evo(scale):
    from evo.core import metrics, trajectory

    estimate, reference = shaken(moved(town(stretch=1.1), (1, 0, 2)), 1), shaken(town(), 2)
    result = evaluate(estimate, reference, scale=scale)
    truth, guess = (trajectory.PosePath3D(poses_se3=list(t.T_world_body)) for t in (reference, estimate))
    guess.align(truth, correct_scale=scale)
    errors = [
        metrics.APE(metrics.PoseRelation.translation_part),
        metrics.RPE(metrics.PoseRelation.translation_part),
        metrics.RPE(metrics.PoseRelation.rotation_angle_deg),
    ]
    for error in errors:
        error.process_data((truth, guess))
    np.testing.assert_allclose(result.errors_m, errors[0].error, atol=1e-8)
    assert [result.rpe_m, result.rpe_deg] == approx([error.error.mean() for error in errors[1:]])


@pytest.mark.parametrize("scale", [False, True])
def test_agrees_with_the_referee(shared, tmp_path, scale):
    estimate, reference = later(shaken(town(stretch=1.01), 1), 0.1), shaken(town(), 2)
    estimate.save(tmp_path / "estimate")
    reference.save(tmp_path / "reference")
    expected = runpy.run_path(shared / "referee.py")["score"](
        tmp_path / "estimate", tmp_path / "reference", scale
    )
    scores = evaluate(estimate, reference, scale=scale).as_dict()
    for key in ("ate_m", "fitted_scale", "drift_percent", "coverage"):
        assert scores[key] == approx(expected[key], rel=1e-5)
    assert scores["rpe_m"] == approx(expected["step_m"], rel=1e-5)


def test_reproduces_a_published_result(data):
    run = data / "published_run"
    result = evaluate(read_trajectory(run / "est/30.txt"), read_trajectory(run / "gt/30.txt"))
    published = dict(line.split(",") for line in (run / "est/result.txt").read_text().strip().splitlines())
    ours = {
        "Trans.err.(%)": result.drift_percent,
        "Rot.err.(deg/100m)": result.drift_deg_per_100m,
        "ATE(m)": result.ate_m,
        "RPE(m)": result.rpe_m,
        "RPE(deg)": result.rpe_deg,
        "RMSE (m)": result.rpe_rmse_m,
    }
    assert ours == approx({name: float(published[name]) for name in ours}, abs=1e-5)
