import shutil

import cv2
import numpy as np
import pytest

import oilbird
from oilbird.errors import InputError
from oilbird.models.features import open_features
from oilbird.odometry.visual.matching import as_vectors, match, match_near
from oilbird.sensors import Rig


@pytest.fixture
def weights(data):
    pytest.importorskip("torch")
    return data / "feature_weights"


def check_matches_under_a_known_warp(extractor, image):
    warp = cv2.getRotationMatrix2D((160, 100), 8, 1.1)
    a, b = extractor.extract(image), extractor.extract(cv2.warpAffine(image, warp, image.shape[::-1]))
    rows, columns = match(as_vectors(a.descriptors), as_vectors(b.descriptors))
    misses = np.linalg.norm(a.pixels[rows] @ warp[:, :2].T + warp[:, 2] - b.pixels[columns], axis=1)
    assert len(rows) > 80 and (misses < 3).mean() > 0.85
    assert extractor.extract(0 * image).descriptors.shape[1] == a.descriptors.shape[1]


def test_orb_matches(hall):
    check_matches_under_a_known_warp(open_features("orb"), hall.frames[0])


@pytest.mark.parametrize("name", ["alike", "alike-n", "aliked"])
def test_learned_features_match(hall, weights, name):
    check_matches_under_a_known_warp(open_features(name, weights), hall.frames[0])


def test_a_learned_feature_maps_and_the_map_remembers_it(hall, lap, weights):
    run = hall.mapped(hall.frames[:25], features="alike", model=weights)
    assert hall.scored(run.slam.trajectory(), hall.poses[:25]).ate_m < 0.02
    localizer = oilbird.Localizer(Rig(camera=hall.camera), run.solution.map, oilbird.Settings(model=weights))
    assert hall.fed(localizer, hall.frames[5:17])[-1].placed
    with pytest.raises(InputError, match="descriptor vlad32-orb"):
        oilbird.Localizer(
            Rig(camera=hall.camera), lap.solution.map, oilbird.Settings(features="alike", model=weights)
        )


def test_weights_are_checked_and_downloaded_once(weights, tmp_path, monkeypatch):
    import torch

    with pytest.raises(InputError, match="--model"):
        open_features("alike", tmp_path)
    (tmp_path / "alike-t.pth").write_bytes(b"not weights")
    with pytest.raises(InputError, match="damaged"):
        open_features("alike", tmp_path)

    asked = []
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path)
    monkeypatch.setattr(
        torch.hub,
        "download_url_to_file",
        lambda url, file, *_, **__: asked.append(url) or shutil.copy(weights / "alike-t.pth", file),
    )
    assert open_features("alike").name == open_features("alike-t").name == "alike-t"
    assert len(asked) == 1 and asked[0].endswith("/alike-t.pth")


@pytest.mark.parametrize("bits", [False, True])
def test_chance_matches_are_refused_for_any_descriptor(bits):
    rng = np.random.default_rng(0)
    a, b = (
        as_vectors(np.packbits(each > 0.5, axis=1) if bits else each) for each in rng.random((2, 500, 128))
    )
    places = rng.uniform(0, 1000, (500, 2))
    assert len(match_near(a, a, places, places, 1.0)[0]) > 490
    assert len(match_near(a, b, places, places, 1.0)[0]) < 15
    assert len(match(a, b)[0]) < 50


def write_onnx(path, sparse):
    """Scores are a blob filter, and descriptors random projections of 9 x 9 patches."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    node, value = onnx.helper.make_node, onnx.helper.make_tensor_value_info
    blob = np.outer(*[cv2.getGaussianKernel(9, 1.5)] * 2)
    filters = np.random.default_rng(0).normal(size=(32, 1, 9, 9))
    constants = {
        "blob": (blob - blob.mean())[None, None].astype(np.float32),
        "filters": (filters - filters.mean(axis=(2, 3), keepdims=True)).astype(np.float32),
        "corners": np.array([[[-1, -1], [0, 0], [1, 0.5]]], np.float32),
        "rows": np.eye(3, 8, dtype=np.float32)[None],
    }
    nodes = [
        node("Conv", ["image", "filters"], ["a"], pads=[4] * 4),
        node("Conv", ["image", "blob"], ["b"], pads=[4] * 4),
    ]
    nodes = [node("Identity", ["rows"], ["a"]), node("Identity", ["corners"], ["b"])] if sparse else nodes
    graph = onnx.helper.make_graph(
        nodes,
        "extractor",
        [value("image", 1, [1, 1, "rows", "columns"])],
        [value(name, 1, None) for name in "ab"],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)]), path
    )
    return str(path)


def test_an_onnx_network_of_maps_drives_the_whole_system(hall, tmp_path):
    run = hall.mapped(hall.frames[:20], features=write_onnx(tmp_path / "dense.onnx", sparse=False))
    assert run.counts["features"].startswith("onnx-") and run.solution.map.submaps
    assert hall.scored(run.slam.trajectory(), hall.poses[:20]).ate_m < 0.03


def test_an_onnx_network_of_keypoints_is_put_in_the_images_pixels(tmp_path):
    features = open_features(write_onnx(tmp_path / "sparse.onnx", sparse=True)).extract(
        np.zeros((64, 128), np.uint8)
    )
    order = features.descriptors.argmax(axis=1).argsort()
    np.testing.assert_allclose(features.pixels[order], [[0, 0], [63.5, 31.5], [127, 47.25]])


def test_unknown_features_are_refused(tmp_path):
    with pytest.raises(InputError, match="use orb"):
        open_features("sift")
    (tmp_path / "x.onnx").write_text("not a network")
    with pytest.raises(InputError, match=r"x\.onnx"):
        open_features(str(tmp_path / "x.onnx"))
