"""Tiny recordings, written from each format's description and not with the readers' code."""

import struct

import cv2
import numpy as np

from oilbird.sensors import ImuSample, PolarScan, UnreadableScan

START_US = 1_547_131_046_000_000
PERIOD_US = 250_000
BEAMS, BINS = 40, 64
ECHO_BIN = 30
RIG = "[radar.front]\nmetres_per_bin = 0.1\n"


def power(beam=BEAMS // 4, beams=BEAMS):
    """Noise and one echo, by default a quarter of a turn into the sweep."""
    image = np.random.default_rng(0).integers(5, 40, (beams, BINS), dtype=np.uint8)
    image[beam, ECHO_BIN] = 250
    return image


def with_header(first_stamp, *, period=PERIOD_US, stamps=None, counts=None, flags=255, beams=BEAMS):
    counts = np.arange(beams) * (5600 // beams) if counts is None else counts
    stamps = first_stamp + np.arange(beams) * (period // beams) if stamps is None else stamps
    rows = zip(stamps, counts, np.broadcast_to(flags, beams), strict=True)
    header = np.array([list(struct.pack("<qHB", *row)) for row in rows], np.uint8)
    return np.hstack([header, power(beams // 4, beams)])


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8", newline="")
    else:
        path.write_bytes(cv2.imencode(".png", np.ascontiguousarray(content))[1].tobytes())
    return path


def csv(rows, header=""):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)] if line)


def oxford(root, scans=4, **header):
    stamps = [START_US + k * PERIOD_US for k in range(scans)]
    for stamp in stamps:
        save(root / "radar" / f"{stamp}.png", with_header(stamp, **header))
    save(root / "radar.timestamps", "".join(f"{stamp} 1\n" for stamp in stamps))
    return root


def boreas(root, start_s=1_630_000_000, scans=3, **header):
    for k in range(scans):
        middle = start_s * 10**6 + k * PERIOD_US
        save(root / "radar" / f"{middle}.png", with_header(middle - PERIOD_US // 2, **header))
    (root / "applanix").mkdir()
    return root


def radiate(root, times=("100.5000", "100.250000000", "100.500000000")):
    for frame in range(1, len(times) + 1):
        save(root / "Navtech_Polar" / f"{frame:06d}.png", power().T)
    save(root / "Navtech_Polar.txt", radiate_index(times))
    return root


def radiate_index(times):
    return "".join(f"Frame: {frame:06d} Time: {time}\n" for frame, time in enumerate(times, start=1))


def plain(root, names=("0", "1", "2"), rig=RIG, image=None):
    for name in names:
        save(root / f"{name}.png", power() if image is None else image)
    if rig:
        save(root / "rig.toml", rig)
    return root


def scans(recording):
    return [item for item in recording if isinstance(item, PolarScan)]


def unreadable(recording):
    return [item for item in recording if isinstance(item, UnreadableScan)]


def samples(recording):
    return [item for item in recording if isinstance(item, ImuSample)]


def body_rate(recording):
    return recording.rig.imu.T_body_sensor[:3, :3] @ samples(recording)[0].angular_velocity


def radar(recording):
    (only,) = recording.rig.radars.values()
    return only


def echo(scan):
    """The bearing of the strongest cell, in degrees to the left of forward, and its bin."""
    beam, range_bin = np.unravel_index(scan.power.argmax(), scan.power.shape)
    return round((np.degrees(scan.azimuths[beam]) + 180) % 360 - 180, 6), range_bin


def noted(recording, words):
    return any(words in note for note in recording.notes)
