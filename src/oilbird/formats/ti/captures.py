"""Raw samples on disk, read a frame at a time: DCA1000 files and NumPy cubes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from oilbird.chirp import AdcFrame, Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.ti.packets import PAYLOAD, Packets
from oilbird.formats.ti.parts import find_parts
from oilbird.formats.ti.profiles import Profile, read_profile
from oilbird.geometry import Array


class AdcCapture(ABC):
    path: Path
    format: str
    chirp: Chirp
    notes: list[str]
    numbers: Array
    """Of the frames that it holds, counted from the start of the capture. Wholly lost ones are absent."""

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[AdcFrame]:
        return map(self.frame, self.numbers)

    @property
    def times_ns(self) -> Array:
        return self.numbers * round(self.chirp.frame_period_s * 1e9)

    def frame(self, number: int) -> AdcFrame:
        samples, lost = self._read(int(number))
        time_ns = int(number) * round(self.chirp.frame_period_s * 1e9)
        return AdcFrame(time_ns, samples, lost if lost.any() else None)

    @abstractmethod
    def _read(self, number: int) -> tuple[Array, Array]: ...


def read_capture(
    path: StrPath, chirp: StrPath | Profile | Chirp, *, lanes: int | None = None, q_first: bool | None = None
) -> AdcCapture:
    """`lanes` and `q_first` beat what the chirp file states."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a capture's .bin or .npy file")
    if not isinstance(chirp, Profile):
        chirp = Profile(chirp) if isinstance(chirp, Chirp) else read_profile(chirp)
    profile = replace(chirp, q_first=chirp.q_first if q_first is None else q_first)
    if lanes:
        profile = replace(profile, lanes=lanes, interleaved=None)
    return Cube(path, profile) if path.suffix.lower() == ".npy" else Dca1000(path, profile)


class Dca1000(AdcCapture):
    """Little-endian int16, laid out as in TI's note SWRA581: I of every lane, then Q of every lane."""

    def __init__(self, path: Path, profile: Profile) -> None:
        self.path, self.chirp, self.notes = path, profile.chirp, list(profile.notes)
        self._lanes = profile.lanes or (4 if profile.interleaved else 2)
        self._interleaved = self._lanes == 4 if profile.interleaved is None else profile.interleaved
        self._q_first = bool(profile.q_first)
        loops, transmitters, receivers, samples = self.chirp.shape
        # On four lanes, those of unused receivers carry zeros.
        self._columns = max(receivers, 4) if self._lanes == 4 and self._interleaved else receivers
        self._chirp_bytes = self._columns * samples * (2 if self.chirp.sampling == "real" else 4)
        self._frame_bytes = loops * transmitters * self._chirp_bytes
        if profile.has_headers or self._lanes not in (1, 2, 4) or self._columns * samples % self._lanes:
            raise InputError(
                f"{path}: this LVDS layout is not supported; record on 2 or 4 lanes, with an even number of "
                "samples and nothing but ADC data ('lvdsStreamCfg -1 0 1 0')"
            )
        self._parts = find_parts(path, self._frame_bytes)
        self._packets = Packets.recognise(self._parts)
        self.format = f"DCA1000 {'packets' if self._packets else 'capture'}, {self._lanes} lanes"
        self._count_frames(profile.frames)
        if not self._packets and re.search(r"_raw_0*[1-9]\d*$", self._parts.paths[0].stem.lower()):
            self.notes.append(
                f"{self._parts.paths[0].name} is named as a later part of a capture. Unless it begins with a "
                "frame, the results are wrong: restore the parts before it."
            )
        if len(self._parts.paths) > 1:
            self.notes.append(f"Read as one capture: {', '.join(part.name for part in self._parts.paths)}.")
        if self.chirp.sampling != "real":
            self._check_sample_order(profile.q_first is not None)

    def _count_frames(self, asked: int) -> None:
        packets, size = self._packets, self._parts.size
        if packets:
            ends = packets.offsets + packets.lengths
            size = int(ends[-1])
            touched = np.union1d(packets.offsets // self._frame_bytes, (ends - 1) // self._frame_bytes)
            self.numbers = touched[touched < size // self._frame_bytes]
            if packets.lost:
                self.notes.append(
                    f"Packets lost or damaged: {packets.lost:,}. Nothing after them is shifted."
                )
        else:
            self.numbers = np.arange(size // self._frame_bytes)
        whole, rest = divmod(size, self._frame_bytes)
        expected = "{:,} bytes ({} loops, {} TX, {} RX, {} samples)".format(
            self._frame_bytes, *self.chirp.shape
        )
        if not len(self.numbers):
            raise InputError(
                f"{self.path} holds {size:,} bytes, but one frame takes {expected}; check the chirp file"
            )
        if rest:
            self.notes.append(
                f"A frame takes {expected}, and the capture's {size:,} bytes are {whole} frames and {rest:,} "
                "bytes, which are left out. Either it was cut off, or the chirp file is not its own."
            )
        elif asked not in (0, whole):
            self.notes.append(
                f"The chirp file asks for {asked} frames of {expected}, but {whole} were found."
            )

    def _check_sample_order(self, is_stated: bool) -> None:
        order, other = ("Q", "iq") if self._q_first else ("I", "qi")
        command = f"adcbufCfg -1 0 {int(not self._q_first)} {int(not self._interleaved)} 1"
        if not is_stated:
            self.notes.append(
                "The chirp file states no sample order, so I is assumed to come first. If ranges come out "
                f"mirrored, add '{command}' to it."
            )
        # The transmitter leaks into the receivers at a small positive range.
        first = self._read(int(self.numbers[0]))[0][0]
        power = (abs(np.fft.fft(first * np.hanning(self.chirp.samples))) ** 2).sum(axis=(0, 1))
        if power[-4:-1].sum() > 30 * max(power[2:5].sum(), 3 * np.median(power)):
            self.notes.append(
                f"Read with {order} first, the strong echo expected beside the antennas lies at the far end "
                f"of the range axis. The order is probably wrong: try detect --sample-order {other}, or end "
                f"the .cfg with '{command}'."
            )

    def _read(self, number: int) -> tuple[Array, Array]:
        start = number * self._frame_bytes
        if self._packets:
            data, missing = self._packets.read(start, self._frame_bytes)
            lost = missing.reshape(-1, self._chirp_bytes).max(axis=1)
        else:
            data = np.frombuffer(self._parts.read(start, self._frame_bytes), np.uint8)
            lost = self._zero_filled(data, -start % PAYLOAD)
        return self._decode(data.view("<i2")), lost.reshape(self.chirp.shape[:2])

    def _zero_filled(self, data: Array, first_packet: int) -> Array:
        """The chirps touched by packets that TI's recorder lost, and replaced with zeros."""
        starts = np.union1d([0], np.arange(first_packet, len(data), PAYLOAD))
        ends = np.append(starts[1:], len(data))
        is_empty = (np.bitwise_or.reduceat(data.view("<i2"), starts // 2) == 0) & (ends - starts >= 32)
        lost = np.zeros(len(data) // self._chirp_bytes, bool)
        for start, end in zip(starts[is_empty], ends[is_empty], strict=True):
            lost[start // self._chirp_bytes : (end - 1) // self._chirp_bytes + 1] = True
        return lost

    def _decode(self, values: Array) -> Array:
        if self.chirp.sampling == "real":
            stream = values.astype(np.complex64)
        else:
            groups = values.reshape(-1, 2, self._lanes)
            pairs = np.empty((len(groups), self._lanes, 2), np.float32)
            for lane, part in np.ndindex(self._lanes, 2):
                pairs[:, lane, part] = groups[:, part ^ self._q_first, lane]
            stream = pairs.view(np.complex64)
        loops, transmitters, receivers, samples = self.chirp.shape
        if self._interleaved:
            return stream.reshape(loops, transmitters, samples, -1).swapaxes(2, 3)[:, :, :receivers]
        return stream.reshape(self.chirp.shape)


class Cube(AdcCapture):
    format = "NumPy cube"

    def __init__(self, path: Path, profile: Profile) -> None:
        self.path, self.chirp, self.notes = path, profile.chirp, list(profile.notes)
        try:
            cube = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, EOFError):
            raise InputError(
                f"{path} is not a whole .npy array of numbers; save it with numpy.save"
            ) from None
        if cube.dtype.kind not in ("cfiu" if self.chirp.sampling == "real" else "c"):
            raise InputError(f"{path} holds {cube.dtype} values; save the samples as complex numbers, I + jQ")
        loops, tx, rx, samples = self.chirp.shape
        shapes = [(loops, tx, rx, samples), (loops * tx, rx, samples), (loops, tx * rx, samples)]
        if cube.shape == (loops, samples):
            self._keep_one_antenna()
        elif cube.shape not in shapes and (cube.shape[1:] not in shapes or not cube.size):
            raise InputError(
                f"{path} has shape {cube.shape}, but the chirp file makes frames of shape "
                f"{' or '.join(map(str, shapes))}; check it, or reorder the axes"
            )
        self._cube = cube if cube.shape[1:] in shapes else cube[None]
        self.numbers = np.arange(len(self._cube))
        first = np.array([self._cube[0].real, self._cube[0].imag])
        self._is_unsigned = first.min() >= 0 and 2**16 - 2**12 < first.max() < 2**16
        if self._is_unsigned:
            self.notes.append("The values are 16-bit samples stored unsigned, and were made signed.")

    def _keep_one_antenna(self) -> None:
        chirp = self.chirp
        self.chirp = replace(
            chirp,
            idle_s=chirp.loop_s - chirp.ramp_s,
            transmitters=chirp.transmitters[:1],
            receivers=chirp.receivers[:1],
        )
        self.notes.append("The cube holds one antenna, so every point is placed straight ahead.")

    def _read(self, number: int) -> tuple[Array, Array]:
        samples = np.array(self._cube[number], np.complex64, order="C").reshape(self.chirp.shape)
        parts = samples.view(np.float32)
        lost = ~np.isfinite(parts).min(axis=(2, 3))
        samples[lost] = 0
        if self._is_unsigned:
            parts[parts >= 2**15] -= 2**16
        return samples, lost
