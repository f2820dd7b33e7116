"""Kernels that take scatterers to echoes, and echoes to a polar image of linear power."""

import math

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.simulate import scatterers as shapes

# Columns of the antenna's track, which has a row per beam.
ANTENNA_X, ANTENNA_Y, LOOK_X, LOOK_Y, ANTENNA_VX, ANTENNA_VY = range(6)

# Columns of an echo.
BEAM = 0  # fractional: the moment at which the antenna points straight at it
RANGE = 1
RANGE_RATE = 2  # positive when receding
POWER = 3
BREADTH = 4  # across the beam, in beams
DEPTH = 5  # along the beam, in metres
LOSS = 6
INCIDENCE = 7  # sine of the clockwise angle from the beam to the surface's inward normal; 1 if round
ECHO_COLUMNS = 8

MARGIN_BEAMS = 4
"""The track runs this far beyond both ends of the sweep, since a beam also sees what lies beside it."""
SUB_RAYS = 8
_SEAM_BEAMS = 30  # a scatterer this close to the seam may be met at both ends of the sweep, or at neither
_NEAREST_M = 1.0
_BEST_RANGE_M = 14.0
_TWINKLE_PER_RADIAN = 14.0
_GLINT_ACROSS_M = 0.4
_GLINT_ALONG_M = 0.2
_SHADOW_GAP_M = 0.6  # a surface does not shade itself
_FAINTEST = 0.2


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def meet(scatterers: Array, track: Array, period_s: float, reach_m: float, echoes: Array) -> int:
    """Find when the clockwise beam meets each scatterer. Fills `echoes` and returns how many there are."""
    beams = len(track) - 2 * MARGIN_BEAMS
    per_radian = beams / (2 * math.pi)
    middle = track[MARGIN_BEAMS + beams // 2 - 1]
    count = 0
    for index in range(len(scatterers)):
        patch = scatterers[index]
        normal_x, normal_y = patch[shapes.NORMAL_X], patch[shapes.NORMAL_Y]
        dx, dy = patch[shapes.X] - middle[ANTENNA_X], patch[shapes.Y] - middle[ANTENNA_Y]
        if dx * dx + dy * dy > reach_m**2 or patch[shapes.ONE_SIDED] * (dx * normal_x + dy * normal_y) > 0:
            continue
        bearing = math.atan2(
            middle[LOOK_X] * dy - middle[LOOK_Y] * dx, middle[LOOK_X] * dx + middle[LOOK_Y] * dy
        )
        for turn in range(-1, 2):
            beam = beams // 2 - 1 - bearing * per_radian + turn * beams
            if not -_SEAM_BEAMS < beam < beams + _SEAM_BEAMS:
                continue
            # The antenna has moved by the time it points there, so look again from where it then is.
            row, aside, distance = 0, 0.0, 0.0
            for _ in range(6):
                row = min(max(int(beam + MARGIN_BEAMS + 0.5), 0), len(track) - 1)
                elapsed = (row - MARGIN_BEAMS - beams // 2 + 1) * period_s / beams
                dx = patch[shapes.X] + patch[shapes.VELOCITY_X] * elapsed - track[row, ANTENNA_X]
                dy = patch[shapes.Y] + patch[shapes.VELOCITY_Y] * elapsed - track[row, ANTENNA_Y]
                distance = math.sqrt(dx * dx + dy * dy) + 1e-9
                aside = (track[row, LOOK_Y] * dx - track[row, LOOK_X] * dy) / distance * per_radian
                beam = row - MARGIN_BEAMS + aside
                if abs(aside) < 0.6:
                    break
            if abs(aside) > 1 or distance < _NEAREST_M:
                continue

            unit_x, unit_y = dx / distance, dy / distance
            facing, slant, incidence, gain = 1.0, 0.0, 1.0, 1.0
            if normal_x != 0 or normal_y != 0:
                cosine = unit_x * normal_x + unit_y * normal_y
                incidence = (unit_y * normal_x - unit_x * normal_y) * math.copysign(1.0, cosine)
                facing, slant = abs(cosine), abs(incidence)
                gain = 0.2 + facing**2 + 12 / (1 + (slant / 0.08) ** 2) ** 2  # diffuse, and a specular flash
            phase = patch[shapes.PHASE]
            if phase != 0:
                aspect = unit_x * (phase - 4.1) / 3 + unit_y * (2 * (7 * phase % 1) - 1)
                cycle = np.float32(phase + _TWINKLE_PER_RADIAN * aspect)
                gain *= 1 + 0.9 * np.sin(cycle)
                # Glint: as the parts of a patch interfere, its apparent centre wanders.
                beam += _GLINT_ACROSS_M / distance * per_radian * np.cos(cycle)
                distance += _GLINT_ALONG_M * np.cos(np.float32(0.6) * cycle + np.float32(11 * phase))
            # Near things lie under the beam, and the receiver makes up for most of the loss with range.
            relative = distance / _BEST_RANGE_M
            gain *= 2 * relative**2 / (1 + relative**3 * math.sqrt(relative))

            echo = echoes[count]
            echo[BEAM] = beam
            echo[RANGE] = distance
            echo[RANGE_RATE] = unit_x * (patch[shapes.VELOCITY_X] - track[row, ANTENNA_VX])
            echo[RANGE_RATE] += unit_y * (patch[shapes.VELOCITY_Y] - track[row, ANTENNA_VY])
            echo[POWER] = patch[shapes.STRENGTH] * gain
            echo[BREADTH] = patch[shapes.WIDTH] * facing / distance * per_radian
            echo[DEPTH] = patch[shapes.WIDTH] * slant
            echo[LOSS] = patch[shapes.LOSS]
            echo[INCIDENCE] = incidence
            count += 1
    return count


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def shade(echoes: Array, nearest_first: Array, losses: Array, ray_phase: float) -> None:
    """Dim each echo by what its sub-rays have crossed. `losses` holds a zero for each sub-ray."""
    caster = 0
    for index in nearest_first:
        while echoes[nearest_first[caster], RANGE] < echoes[index, RANGE] - _SHADOW_GAP_M:
            blocker = echoes[nearest_first[caster]]
            left = (blocker[BEAM] + MARGIN_BEAMS - blocker[BREADTH] / 2) * SUB_RAYS + ray_phase
            right = left + blocker[BREADTH] * SUB_RAYS
            for ray in range(max(int(left), 0), min(int(right) + 1, len(losses))):
                losses[ray] += blocker[LOSS] * max(min(right, ray + 1.0) - max(left, float(ray)), 0.0)
            caster += 1
        ray = int((echoes[index, BEAM] + MARGIN_BEAMS) * SUB_RAYS + ray_phase)
        echoes[index, POWER] *= math.exp(-math.log(10) / 10 * losses[min(max(ray, 0), len(losses) - 1)])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def paint(
    echoes: Array,
    shifts_s: Array,
    beam_sigma: float,
    range_sigma_m: float,
    first_cell_m: float,
    cell_m: float,
    image: Array,
) -> None:
    """Add each echo's blur to a (beams, cells) image, displaced by its beam's shift times its range rate."""
    profile = np.empty(image.shape[1], np.float32)
    for index in range(len(echoes)):
        echo = echoes[index]
        across = math.sqrt(beam_sigma**2 + echo[BREADTH] ** 2 / 12)
        along = math.sqrt(range_sigma_m**2 + echo[DEPTH] ** 2 / 12) / cell_m
        peak = echo[POWER] * beam_sigma / across
        if peak < _FAINTEST:
            continue
        sigmas = math.sqrt(2 * math.log(peak / _FAINTEST))
        first_beam, last_beam = int(echo[BEAM] - sigmas * across + 1), int(echo[BEAM] + sigmas * across)
        profiled_shift_s, first_cell, cells = 1e9, 0, 0
        for beam in range(max(first_beam, 0), min(last_beam + 1, image.shape[0])):
            if shifts_s[beam] != profiled_shift_s:  # beams with one chirp share a profile along the range
                profiled_shift_s = shifts_s[beam]
                centre = (echo[RANGE] + profiled_shift_s * echo[RANGE_RATE] - first_cell_m) / cell_m
                first_cell = max(int(centre - sigmas * along + 1), 0)
                cells = min(int(centre + sigmas * along) + 1, image.shape[1]) - first_cell
                for step in range(cells):
                    profile[step] = np.exp(np.float32(-0.5 * ((first_cell + step - centre) / along) ** 2))
            power = np.float32(peak) * np.exp(np.float32(-0.5 * ((beam - echo[BEAM]) / across) ** 2))
            for step in range(cells):
                image[beam, first_cell + step] += power * profile[step]
