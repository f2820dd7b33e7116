import numpy as np
from landmark_world import LAP, LandmarkFrontEnd, true_pose

import oilbird
from oilbird.slam.prior_maps import SavedMap


def test_the_hint_s_circle_grows_as_the_vehicle_drives():
    slam, front = oilbird.Slam(LandmarkFrontEnd("SE2")), LandmarkFrontEnd("SE2")
    for step in range(LAP // 2):
        slam.add(step)
    slam.finish()
    saved, start, far = SavedMap(slam.map(), front), np.zeros(2), 50
    front.add(far)
    assert saved.find(front.view(wide=True), start) is None

    for step in range(far + 1):
        front.add(step)
    truth = np.linalg.solve(true_pose("SE2", 0), true_pose("SE2", far))
    assert np.linalg.norm(saved.find(front.view(wide=True), start)[:2, 3] - truth[:2, 3]) < 5
