"""Chirp settings, from the demo firmware's .cfg commands or mmWave Studio's .mmwave.json."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.chirp import Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath

_BANDS_HZ = ((57e9, 64e9), (76e9, 81e9))
_LARGEST_FILE = 2**24
_SAMPLING = {0: "real", 1: "complex", 2: "complex2x", 3: "real"}
# Each command's values, by Studio's names for them. "-" marks one that is not used.
_COMMANDS = {
    "channelCfg": "rxChannelEn txChannelEn",
    "adcCfg": "b2AdcBits b2AdcOutFmt",
    "profileCfg": "profileId startFreqConst_GHz idleTimeConst_usec adcStartTimeConst_usec rampEndTime_usec "
    "- - freqSlopeConst_MHz_usec - numAdcSamples digOutSampleRate",
    "chirpCfg": "chirpStartIdx chirpEndIdx profileId startFreqVar_MHz freqSlopeVar_KHz_usec "
    "idleTimeVar_usec adcStartTimeVar_usec txEnable",
    "frameCfg": "chirpStartIdx chirpEndIdx numLoops numFrames framePeriodicity_msec",
    "adcbufCfg": "- - iqSwapSel chInterleave -",
    "lvdsStreamCfg": "- enableHeader dataFmt",
}
_CALIBRATION, _FLIPS = "compRangeBiasAndRxChanPhase", "antPhaseRot"
_STUDIO_TABLES = {
    "rlChanCfg_t": "channelCfg",
    "fmt": "adcCfg",
    "rlProfileCfg_t": "profileCfg",
    "rlChirpCfg_t": "chirpCfg",
    "rlFrameCfg_t": "frameCfg",
    "rlDevDataFmtCfg_t": "adcbufCfg",
    "rlDevLaneEnable_t": "lanes",
}
Tables = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Profile:
    """A chirp, and how its samples are laid out in a capture. None stands for what is not stated."""

    chirp: Chirp
    lanes: int | None = None
    q_first: bool | None = None
    interleaved: bool | None = None
    """Whether all receivers' first samples precede their second ones."""
    has_headers: bool = False
    frames: int = 0
    """How many were asked for; 0 means no limit."""
    notes: list[str] = field(default_factory=list)
    flipped: tuple[int, ...] = ()
    """The receivers that the file takes to be fed in opposite phase, which gives its board away."""


def read_profile(path: StrPath) -> Profile:
    path = Path(path)
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is not a chirp file; give the .cfg or .mmwave.json sent to the radar")
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        return _profile(_studio_tables(text) if text.lstrip().startswith("{") else _command_tables(text))
    except KeyError as error:
        problem = f"no {error.args[0]} was found; give the .cfg or .mmwave.json sent to the radar, in UTF-8"
    except (InputError, ValueError, TypeError, OverflowError) as error:
        problem = str(error)
    raise InputError(f"{path}: {problem}")


def _command_tables(text: str) -> Tables:
    tables: Tables = {}
    spellings = {name.lower(): name for name in (*_COMMANDS, _CALIBRATION, _FLIPS)}
    for number, line in enumerate(text.splitlines(), start=1):
        word, *values = re.split(r"[%#]|//", line)[0].split() or [""]
        if word.lower() == "advframecfg" or (word.lower() == "bpmcfg" and values[1:2] == ["1"]):
            raise InputError(f"line {number}: {word} is not supported; record with plain time-multiplexing")
        if not (command := spellings.get(word.lower())):
            continue
        if command == "adcbufCfg" and len(values) == 4:  # before SDK 2 it names no subframe
            values.insert(0, "-1")
        names = _COMMANDS.get(command, "").split() or list(map(str, range(len(values))))
        try:
            table = dict(zip(names, map(float, values[: len(names)]), strict=True))
        except ValueError:
            raise InputError(f"line {number}: {command} needs {len(names)} plain numbers") from None
        if command == "chirpCfg":
            table["startFreqVar_MHz"] /= 1e6  # the command takes Hz
        tables.setdefault(command, []).append(table)
    return tables


def _studio_tables(text: str) -> Tables:
    tables: Tables = {}

    def collect(table: dict[str, Any]) -> dict[str, Any]:
        for key, value in table.items():
            if key in _STUDIO_TABLES and isinstance(value, dict):
                tables.setdefault(_STUDIO_TABLES[key], []).append(value)
        return {k: int(v, 16) if re.fullmatch(r"0[xX][\da-fA-F]+", str(v)) else v for k, v in table.items()}

    if len(json.loads(text, object_hook=collect)["mmWaveDevices"]) > 1:
        raise InputError("cascaded devices are not supported; give the settings of one chip")
    return tables


def _profile(tables: Tables) -> Profile:
    profiles = {profile["profileId"]: profile for profile in tables["profileCfg"]}
    frame = tables["frameCfg"][-1]
    fired = _fired_chirps(tables["chirpCfg"], int(frame["chirpStartIdx"]), int(frame["chirpEndIdx"]))
    if fired[0]["profileId"] not in profiles:
        raise KeyError(f"profileCfg {fired[0]['profileId']:g}")
    profile, varied = profiles[fired[0]["profileId"]], fired[0]
    adc, layout, lanes, stream = (
        tables.get(name, [{}])[-1] for name in ("adcCfg", "adcbufCfg", "lanes", "lvdsStreamCfg")
    )
    if adc.get("b2AdcBits", 2) != 2:
        raise InputError("only 16-bit samples are supported; record with 'adcCfg 2 1'")
    masks = _shortest_cycle([int(each["txEnable"]) for each in fired])
    chirp = Chirp(
        start_hz=profile["startFreqConst_GHz"] * 1e9 + varied["startFreqVar_MHz"] * 1e6,
        slope_hz_per_s=profile["freqSlopeConst_MHz_usec"] * 1e12 + varied["freqSlopeVar_KHz_usec"] * 1e9,
        idle_s=(profile["idleTimeConst_usec"] + varied["idleTimeVar_usec"]) / 1e6,
        adc_start_s=(profile["adcStartTimeConst_usec"] + varied["adcStartTimeVar_usec"]) / 1e6,
        ramp_s=profile["rampEndTime_usec"] / 1e6,
        sample_rate_hz=profile["digOutSampleRate"] * 1e3,
        samples=int(profile["numAdcSamples"]),
        loops=int(frame["numLoops"]) * len(fired) // len(masks),
        frame_period_s=frame["framePeriodicity_msec"] / 1e3,
        transmitters=tuple(_bits(mask)[0] for mask in masks),
        receivers=_bits(tables["channelCfg"][-1]["rxChannelEn"]),
        sampling=_SAMPLING.get(int(adc.get("b2AdcOutFmt", 1)), "complex"),
    )
    notes = _oddities(chirp)
    if len(_bits(masks[0])) > 1:
        notes.append(
            "Several transmitters send each chirp together, so angles come from the receivers alone."
        )
    elif _CALIBRATION in tables:
        chirp = _calibrated(chirp, tables)
    return Profile(
        chirp,
        len(_bits(lanes["laneEn"])) if lanes else None,
        bool(layout["iqSwapSel"]) if layout else None,
        not layout["chInterleave"] if layout else None,
        bool(stream.get("enableHeader")) or stream.get("dataFmt", 1) > 1,
        int(frame["numFrames"]),
        notes,
        _flipped(tables),
    )


def _flipped(tables: Tables) -> tuple[int, ...]:
    signs = _values(tables, _FLIPS) or _values(tables, _CALIBRATION)[1::2]
    return tuple(rx for rx, sign in enumerate(signs[:4]) if sign < 0) if set(signs) == {1, -1} else ()


def _values(tables: Tables, command: str) -> list[float]:
    return list(tables.get(command, [{}])[-1].values())


def _calibrated(chirp: Chirp, tables: Tables) -> Chirp:
    """Factors of just ±1 are a template's, and say no more than the board's name does."""
    values = np.array(_values(tables, _CALIBRATION))
    needed = 1 + 8 * (max(chirp.transmitters) + 1)
    is_template = np.isin(abs(values[1:]), (0, 1)).all() and not values[2::2].any()
    if not len(values) or not (abs(values) < 10).all():
        raise InputError(
            f"{_CALIBRATION} is out of range; paste it as the demo printed it, or delete the line"
        )
    if is_template:
        return replace(chirp, range_bias_m=float(values[0]))
    if len(values) < needed or len(values) % 8 != 1 or max(chirp.receivers) > 3:
        raise InputError(f"{_CALIBRATION} needs the range bias, then 8 numbers for each transmitter")
    factors = values[1::2] + 1j * values[2::2]
    # Some firmware applies the board's 180° feeds separately.
    factors *= np.resize(_values(tables, _FLIPS) or [1], len(factors))
    if not (abs(factors.reshape(-1, 4)[np.ix_(chirp.transmitters, chirp.receivers)]) > 1e-3).all():
        raise InputError(f"{_CALIBRATION} silences a channel in use; measure it again, or delete the line")
    return replace(chirp, range_bias_m=float(values[0]), corrections=tuple(factors.tolist()))


def _shortest_cycle(masks: list[int]) -> list[int]:
    """A frame may spell its loops out as chirps."""
    return next(masks[:n] for n in range(1, len(masks) + 1) if masks[:n] * (len(masks) // n) == masks)


def _fired_chirps(defined: list[dict[str, Any]], first: int, last: int) -> list[dict[str, Any]]:
    if not 0 <= first <= last < 512:
        raise InputError(f"frameCfg runs from chirp {first} to {last}; they must rise within 0 to 511")
    fired = []
    for index in range(first, last + 1):
        matching = [each for each in defined if each["chirpStartIdx"] <= index <= each["chirpEndIdx"]]
        if not matching:
            raise InputError(f"frameCfg uses chirp {index}, which no chirpCfg defines")
        fired.append(matching[-1])
    counts = {len(_bits(each["txEnable"])) for each in fired}
    if 0 in counts or (counts != {1} and len({each["txEnable"] for each in fired}) > 1):
        raise InputError("each chirp must use one transmitter; record with plain time-multiplexing")
    if any(each[name] != fired[0][name] for each in fired for name in _COMMANDS["chirpCfg"].split()[2:-1]):
        raise InputError("the chirps of a frame differ in more than their transmitter; record with one shape")
    return fired


def _bits(mask: float) -> tuple[int, ...]:
    return tuple(bit for bit in range(16) if int(mask) >> bit & 1)


def _oddities(chirp: Chirp) -> list[str]:
    """Settings that a chip would refuse, which suggest that the file is not the one that was used."""
    end_hz = chirp.start_hz + chirp.slope_hz_per_s * chirp.ramp_s
    checks = {
        f"The ramp runs from {chirp.start_hz / 1e9:.2f} to {end_hz / 1e9:.2f} GHz, outside TI's bands": any(
            low <= chirp.start_hz and end_hz <= high + 1e6 for low, high in _BANDS_HZ
        ),
        "Sampling lasts past the end of the ramp": (
            chirp.adc_start_s + chirp.samples / chirp.sample_rate_hz <= chirp.ramp_s + 1e-8
        ),
        "The chirps last longer than the frame period": chirp.loops * chirp.loop_s <= chirp.frame_period_s,
    }
    return [f"{fault}; check that these are the settings used." for fault, fine in checks.items() if not fine]
