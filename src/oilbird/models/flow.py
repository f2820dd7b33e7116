"""Scene flow for point radars. Least squares does the geometry, and small networks choose its weights."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.models import flow_geometry as geometry
from oilbird.models.flow_geometry import Cloud, equations, nearest, places, squashed, take, turned
from oilbird.models.flow_motion import Alignment, CostVolume, Motion, MotionModel

NEIGHBOURS, CANDIDATES, SPONSORS = 16, 8, 10
MOST_POINTS = 512  # of a scan that the motions are found from; all of them get a flow
NOISE = (0.07, 0.01, 0.02, 1.0)  # Doppler, azimuth, elevation and the vertical speed, before training
MOVING_COST = 0.7  # nats; where standing explains a Doppler as well as moving does, the point stands
CLUTTER_DENSITY = 1 / 40  # per m/s
ABSENT = -1e4


class Prediction(NamedTuple):
    """Each (B, Q, ...) is about the points that were asked for."""

    turn: Tensor
    shift: Tensor
    """(B, 3) each: what carries a standing point into the other scan's frame."""
    extra: Tensor
    """The part of the shift that the matches added to the Doppler's."""
    motion: Motion
    velocities: Tensor
    """(B, Q, 3) over the ground, of a point if it is part of something that moves."""
    chances: Tensor
    """(B, Q, 3) that it stands, is part of something that moves, or is clutter."""
    surprise: Tensor
    """(B, Q) the negative log-likelihood of its Doppler."""
    roughness: Tensor
    """How much the velocities of close neighbours differ."""

    def carried(self, points: Tensor, dt: Tensor) -> Tensor:
        """Where the points lie in the other scan's frame. Clutter goes with the standing world."""
        travel = self.velocities * dt[..., None] * (self.chances[..., 1:2] > 0.5)
        return turned(self.turn, points + travel) + self.shift[:, None]


class _Bodies(NamedTuple):
    """Each point's guess at the motion of the thing that it is part of."""

    features: Tensor
    system: Tensor
    velocities: Tensor


class _Edges(nn.Module):
    """A network for each pair of a point and a neighbour."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.head = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.second = nn.Linear(width, width)

    def forward(self, columns: list[Tensor], context: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Its outputs for each pair, and its features averaged for each point."""
        inputs = squashed(torch.stack(torch.broadcast_tensors(*columns), -1))
        hidden = self.second((self.first(inputs) + context).relu()).relu()
        return self.head(hidden), hidden.mean(2)


def _head(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class FlowNet(nn.Module):
    def __init__(self, scale: float = 1.0, sensors: int = 1, width: int = 24) -> None:
        """It works at a car's `scale`. Each of the `sensors` that it learned from has its own noise."""
        super().__init__()
        self.config, self.scale = {"scale": scale, "sensors": sensors, "width": width}, scale
        self.noise = nn.Parameter(torch.tensor(NOISE).log().repeat(sensors, 1))
        self.coarse_edges, self.coarse = _Edges(8, width, 1), _head(width + 4, width, width + 3)
        self.costs, self.trust = _Edges(6, width, 1), _head(2 * width, width, 1)
        self.alignment, self.motion_model = Alignment(sensors), MotionModel()
        self.match_widths = nn.Parameter(torch.full((3,), 0.5))
        self.fine_edges, self.fine = _Edges(8, width, 2), _head(2 * width + 2, width, width + 2)
        self.sponsor_edges, self.clutter = _Edges(5, width, 3), nn.Linear(width, 2)

    def forward(
        self, source: Cloud, target: Cloud, asked: Cloud, dt: Tensor, before: Motion, sensor: Tensor
    ) -> Prediction:
        """`dt` is (B, 1), and negative if the target came first. Row 0 of `sensor` is the model's own."""
        noise = self.noise[sensor].exp()

        # The Doppler gives the radar's velocity, and a first velocity for each neighbourhood.
        guess = geometry.vote_velocity(source, before.velocity, before.known)
        speeds, sigmas = source.own_speed(guess), _doppler_sigma(source, guess, noise)
        spots = places(source.points, speeds)
        near = nearest(spots, spots, NEIGHBOURS)
        bodies, steadiness = self._coarse_bodies(source, near, speeds, speeds / sigmas)
        standing = source.valid / (1 + (speeds / (2.5 * sigmas)) ** 2) ** 2
        ridge = functional.pad(noise[:, 3:] ** -2, (2, 0)) + 1e-3
        velocity = geometry.fit_velocity(source, steadiness * standing / sigmas**2, ridge)
        later = geometry.settle_velocity(target, guess)

        # Matches give the turn.
        turn = -dt * self.motion_model.predict(before).detach()
        shift = _shift(turn, velocity.detach(), later, dt)
        reach_m = 0.5 + shift.norm(dim=1) / 2
        warped = turned(turn, source.points) + shift[:, None]
        turn[:, 2] += geometry.vote_turn(warped, standing, target, reach_m, 0.6 * noise[:, 1])
        shift = _shift(turn, velocity.detach(), later, dt)
        warped = turned(turn, source.points + _travel(bodies.velocities, dt)) + shift[:, None]
        volume, costs = self._cost_volume(source, speeds, target, target.own_speed(later), warped.detach())
        weights = standing.detach() * self.trust(torch.cat([bodies.features, costs], -1))[..., 0].sigmoid()
        turn, extra, quality = self.alignment(source, volume, weights, turn, shift, sensor)
        motion = self.motion_model(before, velocity, -turn / dt, quality)

        # With the radar's motion known, they also refine each neighbourhood's.
        warped = turned(turn, source.points + _travel(bodies.velocities, dt)) + (shift + extra)[:, None]
        offsets, matched = volume.match(source, warped.detach(), self.match_widths.exp())
        bodies, roughness = self._fine_bodies(source, near, speeds, bodies, offsets[..., 1] / dt, matched)

        turn = -dt * motion.rate
        answers = self._explain(asked, source, bodies, velocity, noise)
        return Prediction(turn, _shift(turn, velocity, later, dt) + extra, extra, motion, *answers, roughness)

    def _coarse_bodies(
        self, cloud: Cloud, near: Tensor, speeds: Tensor, misfits: Tensor
    ) -> tuple[_Bodies, Tensor]:
        """A rigid thing's Doppler changes with bearing as its sideways speed says."""
        own = [cloud.ranges / 20, misfits.abs(), speeds.abs(), cloud.strength]
        gaps = take(speeds, near) - speeds[..., None]
        pair = [*_distances(cloud, cloud, near), 3 * gaps.abs(), take(misfits.abs(), near)]
        logits, pooled = self.coarse_edges([*pair, *(each[..., None] for each in own[:3])])
        outputs = self.coarse(torch.cat([pooled, squashed(torch.stack(own, -1))], -1))
        weights = 100 * logits[..., 0].sigmoid() * take(cloud.valid, near) / (1 + gaps**2) ** 2
        system = (weights[..., None] * take(equations(cloud.radial, speeds), near)).sum(2)
        velocities = _solved(system, outputs[..., :2])
        return _Bodies(outputs[..., 3:], system, velocities), outputs[..., 2].sigmoid()

    def _cost_volume(
        self, source: Cloud, speeds: Tensor, target: Cloud, later_speeds: Tensor, warped: Tensor
    ) -> tuple[CostVolume, Tensor]:
        rows = nearest(places(warped, speeds), places(target.points, later_speeds), CANDIDATES)
        candidates, strengths = take(target.points, rows), take(target.strength, rows)
        offsets = source.in_polar_axes(candidates - warped[:, :, None]) / source.spread()
        logits, pooled = self.costs(
            [
                *(offsets.norm(dim=-1) / 3, offsets[..., 2].abs(), source.ranges[..., None] / 20),
                3 * (take(later_speeds, rows) - speeds[..., None]).abs(),
                *(2 * (strengths - source.strength[..., None]).abs(), strengths),
            ]
        )
        return CostVolume(candidates, logits[..., 0] + ABSENT * (1 - take(target.valid, rows))), pooled

    def _fine_bodies(
        self, cloud: Cloud, near: Tensor, speeds: Tensor, coarse: _Bodies, slip: Tensor, matched: Tensor
    ) -> tuple[_Bodies, Tensor]:
        """Neighbours that move alike pool their equations. `slip` is the sideways speed that a match adds."""
        first, sideways = coarse.velocities.detach(), cloud.axes[..., 1, :2]
        misfits = take(speeds, near) - (take(cloud.radial[..., :2], near) * first[:, :, None]).sum(-1)
        gaps, valid = (take(first, near) - first[:, :, None]).norm(dim=-1), take(cloud.valid, near)
        distances = _distances(cloud, cloud, near)
        pair = [*distances, 10 * misfits.abs(), gaps, take(matched, near)]
        own = [first.norm(dim=-1), cloud.ranges / 20]
        logits, pooled = self.fine_edges(
            [*pair, *(each[..., None] for each in own)], take(coarse.features, near)
        )
        weights = logits.sigmoid() * (valid / (1 + (2 * misfits) ** 2))[..., None]
        by_match = equations(sideways, (first * sideways).sum(-1) + slip) * matched[..., None]
        pooled_systems = weights.transpose(2, 3) @ take(torch.cat([coarse.system, by_match], -1), near)
        system = 0.3 * pooled_systems[:, :, 0, :5] + 0.03 * pooled_systems[:, :, 1, 5:]
        evidence = torch.stack([own[0], weights[..., 0].sum(-1)], -1)
        outputs = self.fine(torch.cat([pooled, coarse.features, squashed(evidence)], -1))
        velocities = _solved(system, outputs[..., :2])

        closeness = valid * cloud.valid[..., None] * (-distances[0] - distances[1] - misfits.abs()).exp()
        differences = (take(velocities, near) - velocities[:, :, None]).abs().sum(-1).log1p()
        roughness = (closeness.detach() * differences).sum() / (closeness.detach().sum() + 1)
        return _Bodies(outputs[..., 2:], system, velocities), roughness

    def _explain(
        self, asked: Cloud, source: Cloud, bodies: _Bodies, velocity: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each neighbour proposes that a point stands or moves with it. Only then does its Doppler decide."""
        rows = nearest(places(asked.points), places(source.points), SPONSORS)
        proposed, distances = take(bodies.velocities, rows), _distances(asked, source, rows)
        logits, pooled = self.sponsor_edges(
            [*distances, proposed.detach().norm(dim=-1), asked.ranges[..., None] / 20],
            take(bodies.features, rows),
        )
        others = take(source.valid, rows) * (sum(distances) > 0)  # no point vouches for itself
        stands, moves = (logits[..., :2] + ABSENT * (1 - others[..., None])).unbind(-1)
        alone = self.clutter(pooled)
        stands = torch.cat([stands, alone[..., :1]], -1).logsumexp(-1, keepdim=True)
        priors = torch.cat([stands, moves, alone[..., 1:]], -1).log_softmax(-1)

        speeds, sigmas = (
            asked.own_speed(velocity)[..., None],
            _doppler_sigma(asked, velocity, noise)[..., None],
        )
        misfits = speeds - (proposed * asked.radial[:, :, None, :2]).sum(-1)
        if_moving = _log_density(misfits, noise[:, :1, None] + 0.2 * functional.softplus(logits[..., 2]))
        if_clutter = torch.full_like(speeds, CLUTTER_DENSITY).log()
        joint = priors + torch.cat([_log_density(speeds, sigmas), if_moving - MOVING_COST, if_clutter], -1)
        posterior = joint.softmax(-1)
        chances = torch.stack([posterior[..., 0], posterior[..., 1:-1].sum(-1), posterior[..., -1]], -1)
        velocities = (joint[..., 1:-1].softmax(-1)[..., None] * proposed).sum(2)
        return functional.pad(velocities, (0, 1)), chances, -joint.logsumexp(-1)


def _distances(cloud: Cloud, other: Cloud, rows: Tensor) -> tuple[Tensor, ...]:
    return cloud.in_polar_axes(take(other.points, rows) - cloud.points[:, :, None]).abs().unbind(-1)


def _doppler_sigma(cloud: Cloud, velocity: Tensor, noise: Tensor) -> Tensor:
    """Of a standing point. An error of bearing adds to it in proportion to the speed."""
    across = (cloud.axes[:, :, 1:] * velocity.detach()[:, None, None]).sum(-1) * noise[:, None, 1:3]
    return (0.02**2 + noise[:, :1] ** 2 + across.square().sum(-1)).sqrt()


def _log_density(misfits: Tensor, sigmas: Tensor) -> Tensor:
    """Student's, with four degrees of freedom."""
    return (0.375 / sigmas).log() - 2.5 * ((misfits / sigmas) ** 2 / 4).log1p()


def _solved(system: Tensor, doubts: Tensor) -> Tensor:
    """`doubts` set how much evidence it takes to claim a speed along x, and along y."""
    x, y = (2 * doubts - 2).clamp(-6, 8).exp().unbind(-1)
    return geometry.solve_in_plane(system + torch.stack([x, 0 * x, y, 0 * x, 0 * x], -1))


def _travel(velocities: Tensor, dt: Tensor) -> Tensor:
    return functional.pad(velocities.detach() * dt[..., None], (0, 1))


def _shift(turn: Tensor, velocity: Tensor, later: Tensor, dt: Tensor) -> Tensor:
    return -dt * (turned(turn, velocity[:, None])[:, 0] + later) / 2
