"""Laws that hold for any weights: equivariances, known answers and gradients."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from oilbird.geometry import se2  # noqa: E402
from oilbird.models import correlation, keypoints, layers, mask, places  # noqa: E402
from oilbird.models.kabsch import consensus, kabsch  # noqa: E402
from oilbird.training.tracks import seen_from  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def scene(seed=0, count=300):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(-42, 42, (count, 2)), rng.uniform(0.3, 1, count)]).astype(np.float32)


def settled(network, *inputs):
    """Untrained, but with its normalisation fitted, as otherwise all its outputs are alike."""
    with torch.no_grad():
        for _ in range(3):
            for module in network.modules():
                module.momentum = 1.0
            network(*inputs)
    return network.eval()


def test_a_picture_keeps_a_points_weight_and_position():
    point = torch.tensor([[[3.3, -7.1], [500.0, 0.0]]])
    image = layers.birds_eye(point, torch.tensor([[2.0, 5.0]]), 32, 1.0)[0]
    axis = torch.arange(32) - 15.5
    assert image.sum() == pytest.approx(2.0)
    assert [image.sum(1) @ axis / 2, image.sum(0) @ axis / 2] == pytest.approx([3.3, -7.1], abs=1e-4)
    ramps = torch.stack(torch.meshgrid(axis, axis, indexing="ij"))[None]
    assert layers.sample(ramps, point[:, :1], 16.0).flatten().tolist() == pytest.approx([3.3, -7.1], abs=1e-4)


@pytest.mark.parametrize("pose", [(0, 0, 0), (3.3, -0.5, 0.04), (-8.0, 6.1, -0.3)])
def test_the_matcher_finds_a_known_motion(pose):
    clouds = layers.padded([scene(), seen_from(np.array(pose, float), scene())])
    found = correlation.correlate(*clouds.chunk(2)).poses[0].numpy()
    assert found[:2] == pytest.approx(pose[:2], abs=0.1)
    assert found[2] == pytest.approx(pose[2], abs=0.002)


def test_the_matchers_gradient_agrees_with_finite_differences():
    clouds = layers.padded([scene(), seen_from(np.array([2.1, 0.3, 0.05]), scene())]).double()

    def pose(amounts):
        factors = 1 + amounts[torch.arange(600).view(2, 300) % 3]
        return correlation.correlate(
            *torch.cat([clouds[..., :2], clouds[..., 2:] * factors[..., None]], -1).chunk(2)
        ).poses

    amounts = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.functional.jacobian(pose, amounts).abs().max() > 1e-3
    assert torch.autograd.gradcheck(pose, amounts, atol=1e-7, rtol=1e-3)


def test_kabsch_is_exact_ignores_what_has_no_weight_and_has_the_right_gradient():
    pose, sources = torch.tensor([[4.0, -2.0, 2.9]]).double(), 10 * torch.randn(1, 8, 2).double()
    targets, weights = layers.transform(pose, sources), torch.rand(1, 8).double()
    targets[0, 0], weights[0, 0] = 99, 0
    assert torch.allclose(kabsch(sources, targets, weights), pose, atol=1e-6)
    assert torch.autograd.gradcheck(kabsch, [each.requires_grad_() for each in (sources, targets, weights)])


def test_consensus_survives_nine_wrong_matches_in_ten():
    pose, sources = torch.tensor([[12.0, 5.0, -2.0]]), 100 * torch.rand(150, 2) - 50
    targets = layers.transform(pose, sources[None])[0] + 0.1 * torch.randn(150, 2)
    targets[15:] = 100 * torch.rand(135, 2) - 50
    found, count = consensus(sources, targets, torch.ones(150), 1.0)
    assert torch.allclose(found, pose[0], atol=0.1) and 13 < count < 17


@pytest.mark.parametrize(("turn", "repeated"), [(np.pi / 2, 0.99), (2.2, 0.75)])
def test_keypoints_turn_with_the_scan_and_keep_their_descriptors(turn, repeated):
    network = settled(keypoints.KeypointNet(), layers.padded([scene(1)]))
    torch.nn.init.zeros_(network.detect.last.bias)  # the U-Net has to learn its symmetry; the rest has it
    pose = np.array([0, 0, turn])
    target, source = (keypoints.detect(network, cloud) for cloud in (scene(), seen_from(pose, scene())))
    gaps, partners = torch.cdist(
        layers.transform(torch.tensor(pose[None]).float(), source.points), target.points
    )[0].min(1)
    similarities = source.descriptors[0] @ target.descriptors[0].T
    assert (gaps < 0.4).float().mean() > repeated
    assert (similarities.argmax(1) == partners)[gaps < 0.4].float().mean() > 0.9


def test_keypoints_register_from_afar_and_refuse_an_empty_scan():
    network, pose = settled(keypoints.KeypointNet(), layers.padded([scene(1)])), np.array([9.0, -6.0, 2.5])
    target, source, empty = (
        keypoints.detect(network, c) for c in (scene(), seen_from(pose, scene()), scene()[:0])
    )
    assert se2.between(pose, keypoints.register(source, target)) == pytest.approx(np.zeros(3), abs=0.1)
    assert keypoints.register(empty, target) is None


def test_a_place_descriptor_ignores_heading_and_the_order_of_points():
    clouds = layers.padded([scene(seed) for seed in range(2, 6)])
    describer = places.LearnedDescriber(
        settled(places.PlaceNet(64.0), clouds, torch.zeros(4, dtype=bool)), ""
    )

    def similarity(cloud):
        return describer.assess(cloud)[0] @ describer.assess(scene())[0]

    assert similarity(scene()[::-1]) == pytest.approx(1, abs=1e-4)
    assert similarity(seen_from(np.array([0, 0, np.pi / 2]), scene())) == pytest.approx(1, abs=1e-3)
    assert similarity(seen_from(np.array([0, 0, 2.2]), scene())) > 0.9 > 0.8 > similarity(scene(1))


def test_an_uncertain_view_matches_nothing():
    network = places.PlaceNet(64.0).eval().requires_grad_(False)
    for bias, length in ((-20, 1), (20, 0)):
        network.doubt[-1].bias.fill_(bias)
        descriptor = places.LearnedDescriber(network, "").describe(layers.submap_of(scene()))
        assert descriptor.dtype == np.float32 and np.linalg.norm(descriptor) == pytest.approx(
            length, abs=1e-5
        )


def test_a_mask_follows_its_returns_through_reordering_and_padding():
    network, cloud, patches = (
        mask.MaskNet(),
        scene(),
        np.random.default_rng(0).uniform(0, 60, (300, mask.PATCH)),
    )
    alone = network(layers.padded([cloud]), layers.padded([patches]))[0]
    among = network(
        layers.padded([cloud[::-1], scene(1, 400)]),
        layers.padded([patches[::-1], np.zeros((400, mask.PATCH))]),
    )
    assert alone.std() > 1e-3
    assert torch.allclose(among[0, :300].flip(0), alone, atol=1e-5)
