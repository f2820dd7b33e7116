import numpy as np
import pytest

from oilbird.errors import InputError
from oilbird.geometry import se2
from oilbird.slam.graph import Edge, Fix, LiveGraph, optimise


@pytest.mark.parametrize("group", ["SE2", "SE3", "Sim3"])
def test_one_solve_brings_a_drifted_circle_close_to_the_optimum(group):
    nodes, drift_rad = 200, 0.2
    step = se2.as_matrix(np.array([10, 0, (2 * np.pi + drift_rad) / nodes]))
    covariance = np.diag([0.1, 0.1, 0.1, 0.005, 0.005, 0.005, 0.01]) ** 2
    odometry = [Edge(node, node + 1, step, covariance) for node in range(nodes)]
    loop = Edge(0, nodes, np.eye(4), 100 * covariance)
    graph = LiveGraph(group)
    graph.add_node(np.eye(4), None)
    for edge in odometry:
        graph.add_node(graph.poses[-1] @ step, edge)
    drifted = graph.poses.copy()
    graph.add_loop(loop)
    graph.solve()
    best, _ = optimise(group, drifted, odometry, [loop])
    before, after = (abs(poses - best)[:, :3, 3].max() for poses in (drifted, graph.poses))
    assert after < 0.04 * before


def test_a_graph_without_scale_refuses_gps():
    with pytest.raises(InputError, match="no scale"):
        optimise("Sim3", np.eye(4)[None], [], [], [Fix(0, np.zeros(3), 1.0)])


def test_a_long_drive_with_blind_stretches_can_still_be_solved():
    step, graph = se2.as_matrix(np.array([15, 0, 0.003])), LiveGraph("SE2")
    graph.add_node(np.eye(4), None)
    for node in range(2000):
        sigmas = [30, 30, 30, 1, 1, 1] if node % 40 == 20 else [0.01, 0.01, 0.01, 1e-4, 1e-4, 1e-4]
        graph.add_node(graph.poses[-1] @ step, Edge(node, node + 1, step, np.diag(sigmas) ** 2))
    end = graph.poses[-1] @ se2.as_matrix(np.array([0, 1, 0]))
    graph.add_loop(Edge(0, 2000, end, 1e-2 * np.eye(6)))
    graph.solve()
    assert graph.poses[-1] == pytest.approx(end, abs=0.01)
