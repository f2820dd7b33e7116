from math import isnan

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from oilbird.models.imagine.coder import gumbel  # noqa: E402
from oilbird.models.imagine.sampling import draw, restricted  # noqa: E402
from oilbird.models.imagine.settings import Preset, Sampling  # noqa: E402
from oilbird.models.imagine.views import Imaginer  # noqa: E402
from oilbird.training import imagine, imagine_scores  # noqa: E402
from oilbird.training.imagine_clips import Clip, split  # noqa: E402
from oilbird.training.trainer import Trainer, Worker  # noqa: E402

TINY = Preset(16, 4, 32, 2, layers=2, heads=2, width=16, steps=(120, 120), learning_rate=1e-2)


def toy(count):
    """A spot in the radar is a square in the camera, on the other side. It is red or blue by chance."""
    random = np.random.default_rng(0)
    radar, camera = np.zeros((2, count, 16, 16, 3), np.uint8)
    camera[:] = 170
    for k, (row, column) in enumerate(4 * random.integers(4, size=(count, 2))):
        radar[k, row : row + 4, column : column + 4] = 200
        camera[k, column : column + 4, row : row + 4] = [(120, 20, 20), (20, 20, 120)][random.integers(2)]
    return Clip(radar, camera)


def trainer_of(steps):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    training, held = split(toy(200))
    task = imagine.ImagineTask([training], [held], TINY, categories=16)
    return task, Trainer(task, Worker(torch.device("cpu")), steps or task.steps, 0)


@pytest.fixture(scope="module")
def task():
    task, trainer = trainer_of(None)
    list(trainer.fit(None, "", bool))
    return task


def test_it_learns_where_things_are(task):
    rows = {row.measure: row for row in task.validate().comparisons}
    error, bits = (rows[imagine_scores.MEASURES[name][0]] for name in ("moving_rmse", "bits_per_token"))
    assert error.learned < 0.7 * min(error.default, error.baselines["Shuffled radar"])
    assert bits.learned < 0.7 * min(bits.default, bits.baselines["Shuffled radar"])
    assert rows["Reconstruction of the camera: PSNR, dB"].learned > 30


def test_the_uncertainty_lies_on_what_radar_cannot_know(task):
    pairs = toy(200)[:10]
    doubt = np.array([view.uncertainty for view in Imaginer(task.network, Sampling()).imagine(pairs.radar)])
    assert doubt[pairs.moving].mean() > 20 > 4 * doubt[~pairs.moving].mean()


def test_temporal_sampling_holds_a_still_scene_still(task):
    radar = toy(1).radar.repeat(12, axis=0)
    free, steady = (
        {view.picture.tobytes() for view in Imaginer(task.network, sampling).imagine(radar)}
        for sampling in (Sampling(samples=2), Sampling(samples=2, temporal=True))
    )
    assert len(free) > 1 == len(steady)


@torch.no_grad()
def test_the_cache_changes_no_prediction_and_no_token_sees_ahead():
    network = trainer_of(10)[0].network.eval()
    transformer, tables = network.transformer, network.tables()
    radar, camera = torch.randint(16, (2, 16)), torch.randint(16, (6, 16))
    whole = transformer(tables, radar.repeat_interleave(3, 0), camera)
    for cached in (True, False):
        predict = transformer.predictor(tables, radar, 3, cached)
        stepwise = torch.stack([predict(camera[:, :step]) for step in range(16)], 1)
        assert torch.allclose(stepwise, whole, atol=1e-5)


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_k": 99, "top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
    ],
)
def test_tokens_are_drawn_with_the_right_chances(choices, expected):
    torch.manual_seed(0)
    sampling, logits = Sampling(**{"top_p": 1} | choices), torch.tensor([0.1, 0.4, 0.2, 0.3]).log()
    assert restricted(logits, sampling).softmax(0).tolist() == pytest.approx(expected, abs=1e-6)
    tokens = draw(lambda _: logits.expand(8000, 4), gumbel(torch.rand(8000, 1, 4)), sampling)
    assert (tokens.flatten().bincount(minlength=4) / 8000).tolist() == pytest.approx(expected, abs=0.02)


def test_each_stage_trains_its_own_part_and_a_resumed_run_is_exact(tmp_path):
    task, trainer = trainer_of(8)
    states = [{name: each.clone() for name, each in task.network.state_dict().items()}]
    for step in range(1, 9):
        trainer.step()
        trainer.save(tmp_path / f"{step}.pt", "job")
        states.append({name: each.clone() for name, each in task.network.state_dict().items()})

    def changed(first, second):
        return {name.split(".")[0] for name in first if not torch.equal(first[name], second[name])}

    assert changed(states[0], states[4]) == {"radar", "camera"}
    assert changed(states[4], states[8]) == {"transformer"}
    assert [isnan(losses["tokens"]) for losses in trainer.history] == [True] * 4 + [False] * 4
    for step in (2, 4, 6):
        again, resumed = trainer_of(8)
        resumed.resume(tmp_path / f"{step}.pt", "job")
        list(resumed.fit(None, "job", bool))
        assert not changed(states[8], again.network.state_dict())


def test_the_split_holds_out_the_end_behind_a_gap():
    training, held = split(Clip(np.arange(100), np.arange(100)))
    assert (training.radar.tolist(), held.radar.tolist()) == ([*range(75)], [*range(80, 100)])


def test_moments_are_superposed_only_for_a_fixed_sensor():
    still = toy(40)
    radar, camera = still.superposed(0, 1)
    assert np.array_equal(radar, np.maximum(still.radar[0], still.radar[1]))
    assert np.array_equal(camera, np.minimum(still.camera[0], still.camera[1]))
    driving = Clip(
        still.radar, np.random.default_rng(0).integers(256, size=still.camera.shape, dtype=np.uint8)
    )
    assert np.array_equal(driving.superposed(0, 1)[1], driving.camera[0])


def test_scores_have_their_known_values():
    dark, light = np.full((2, 16, 16, 3), [[[[100]]], [[[110]]]], np.uint8)
    stripes = np.broadcast_to(np.uint8([0, 200] * 8)[:, None], dark.shape)
    assert imagine_scores.psnr(dark, light) == pytest.approx(20 * np.log10(25.5))
    assert imagine_scores.ssim(dark, light) == pytest.approx(22006.5 / 22106.5)
    assert imagine_scores.ssim(stripes, 200 - stripes) == pytest.approx(-0.994, abs=0.002)
    for count in (2, 3, 50):
        shuffle = imagine_scores.derangement(count)
        assert sorted(shuffle) == [*range(count)]
        assert (shuffle != np.arange(count)).all()
