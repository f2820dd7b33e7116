import cv2
import gtsam
import numpy as np
import pytest

from oilbird.geometry import se3
from oilbird.odometry.visual import adjustment, patches, two_view
from oilbird.odometry.visual.adjustment import Observations, adjust
from oilbird.odometry.visual.lens import Lens
from oilbird.sensors import Camera

PLAIN = Camera(640, 480, 400.0, 410.0, 320.0, 240.0)
MATRIX = np.array([[400.0, 0, 320], [0, 410, 240], [0, 0, 1]])


def scene(seed=0, count=150, views=6):
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, [0.8, 0.8, 0.8, 0.1, 0.1, 0.1], (views, 6))
    return (
        rng,
        np.array([se3.from_vector(step) for step in steps]),
        rng.uniform([-6, -5, 7], [6, 5, 16], (count, 3)),
    )


def pixels_of(points, poses, camera=PLAIN):
    """(points, views, 2)."""
    return np.stack(
        [Lens(camera).project(se3.transform(np.linalg.inv(pose), points)) for pose in poses], axis=1
    )


def problem(points, pixels):
    count, views, _ = pixels.shape
    distances = np.linalg.norm(points, axis=1, keepdims=True)
    which, cameras = np.divmod(np.arange(count * views), views)
    seen = Observations(which, cameras, Lens(PLAIN).sights(pixels.reshape(-1, 2)))
    return np.hstack([0 * points, points / distances, 1 / distances]), seen


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("pinhole", (-0.28, 0.07, 0.002, -0.001)),
        ("pinhole", (0.3, -0.1, 0.001, 0.002, 0.02, 0.5, -0.05, 0.01)),
        ("fisheye", (0.02, -0.01, 0.003, -0.0005)),
    ],
)
def test_lenses_agree_with_opencv_and_errors_are_in_pixels(model, distortion):
    points, lens = scene()[2], Lens(Camera(640, 480, 400.0, 410.0, 320.0, 240.0, distortion, model))
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), MATRIX, np.array(distortion))[0][:, 0]
    np.testing.assert_allclose(lens.project(points), expected, atol=1e-6)
    seen = np.einsum("nij,nj->ni", lens.sights(expected - [0.5, -0.3]), points)
    np.testing.assert_allclose(
        seen[:, :2] / seen[:, 2:], np.broadcast_to([0.5, -0.3], expected.shape), atol=0.005
    )


def test_a_fisheye_sees_behind_itself():
    lens, behind = Lens(Camera(800, 800, 200.0, 200.0, 400.0, 400.0, model="fisheye")), [[0.96, 0, -0.28]]
    np.testing.assert_allclose(lens.directions(lens.project(np.array(behind))), behind, atol=1e-6)


def test_slopes_match_finite_differences():
    _, poses, points = scene(count=1, views=1)
    (landmark,), seen = problem(points + 0.1, pixels_of(points, poses))

    def observe(step):
        out, moved = np.empty((2, 10)), landmark.copy()
        moved[3:6] += step[6:8] @ np.reshape(adjustment._tangents(landmark), (2, 3))
        moved[6] += step[8]
        adjustment._observe(adjustment.moved(poses, step[None, :6])[0], moved, seen.sights[0], out, True)
        return out

    differences = [(observe(step) - observe(-step))[:, 9] / 2e-6 for step in 1e-6 * np.eye(9)]
    np.testing.assert_allclose(observe(np.zeros(9))[:, :9], np.transpose(differences), atol=1e-4)


def test_bundle_adjustment_reaches_gtsams_optimum(monkeypatch):
    monkeypatch.setattr(adjustment, "SETTLED", 1e-12)
    rng, truth, points = scene()
    pixels = pixels_of(points, truth) + rng.normal(0, 0.5, (150, 6, 2))
    pixels[::15, 0] += 8
    start = np.concatenate([adjustment.moved(truth[:4], rng.normal(0, 0.003, (4, 6))), truth[4:]])
    poses = adjust(start, 4, *problem(points * 1.01, pixels), 1.0, 60).poses

    graph, values, calibration = (
        gtsam.NonlinearFactorGraph(),
        gtsam.Values(),
        gtsam.Cal3_S2(400, 410, 0, 320, 240),
    )
    cauchy = gtsam.noiseModel.mEstimator.Cauchy.Create(adjustment.ROBUST_SIGMAS)
    noise = gtsam.noiseModel.Robust.Create(cauchy, gtsam.noiseModel.Unit.Create(2))
    for key, pose in enumerate(truth):
        values.insert(key, gtsam.Pose3(pose))
        if key >= 4:
            graph.add(gtsam.NonlinearEqualityPose3(key, gtsam.Pose3(pose)))
    for key, (point, seen) in enumerate(zip(points, pixels, strict=True), 6):
        values.insert(key, point)
        for view, pixel in enumerate(seen):
            graph.add(gtsam.GenericProjectionFactorCal3_S2(pixel, noise, view, key, calibration))
    options = gtsam.LevenbergMarquardtParams()
    options.setRelativeErrorTol(1e-10)
    best = gtsam.LevenbergMarquardtOptimizer(graph, values, options).optimize()
    expected = np.array([best.atPose3(key).matrix() for key in range(6)])
    assert np.abs(poses - expected).max() < 0.05 * np.abs(expected - truth).max()


@pytest.mark.parametrize("error", [0.0, 0.02])
def test_a_wrong_focal_length_is_found_and_a_right_one_kept(error):
    rng, poses, points = scene(count=400, views=10)
    true = Camera(640, 480, 400 * (1 + error), 410 * (1 + error), 320.0, 240.0)
    pixels = pixels_of(points, poses, true) + rng.normal(0, 0.3, (400, 10, 2))
    prior = np.diag([1.0, *[1e10] * 7])
    result = adjust(poses, 9, *problem(points, pixels), 1.0, 30, prior)
    assert result.lens_change[0] == pytest.approx(-error, abs=0.003)


def test_a_patch_is_found_through_a_warp_and_a_change_of_exposure(hall):
    image = cv2.GaussianBlur(hall.frames[0].astype(np.float32), (5, 5), 1.0)
    corners = cv2.goodFeaturesToTrack(image[20:-30, 20:-50], 40, 0.05, 8)[:, 0].astype(float) + 20
    warp = np.array([[1.08, 0.05, 1.3], [-0.04, 1.06, 8.6]])
    later = 0.5 * cv2.warpAffine(image, warp, (320, 200), flags=cv2.INTER_CUBIC) + 40
    expected = corners @ warp[:, :2].T + warp[:, 2]
    warps = patches.upright(expected + np.array([0.9, -0.7]))
    correlations, _ = patches.align(later, patches.cut(image, patches.upright(corners)), warps)
    assert np.median(np.linalg.norm(warps[:, :, 2] - expected, axis=1)) < 0.1
    assert np.median(correlations) > 0.98


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("travel", [0.0, 1.5])
def test_initialization_needs_parallax_and_copes_with_a_wall(flat, travel):
    rng, _, points = scene()
    points[:, 2] = 10 + 0.2 * points[:, 0] if flat else points[:, 2]
    poses = np.array(
        [se3.from_vector(k * np.array([travel, 0, 0.2 * travel, 0, 0.2, 0.05]) / 3) for k in range(4)]
    )
    pixels = pixels_of(points, poses) + rng.normal(0, 0.3, (150, 4, 2))
    sights = np.array([Lens(PLAIN).sights(view) for view in pixels.swapaxes(0, 1)])
    start = two_view.initialise(sights, poses[:, :3, :3], 1 / 400)
    assert (start is not None) == (travel > 0)
    if start:
        assert se3.size(np.linalg.solve(start.T_first_last, poses[-1]))[1] < 0.01
        assert two_view._course(start) @ poses[-1, :3, 3] > 0.995 * np.linalg.norm(poses[-1, :3, 3])
