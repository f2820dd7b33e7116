from pathlib import Path

import cv2
import numpy as np
import pytest
from places.routes import write_images

from oilbird.errors import InputError
from oilbird.formats.frames import natural_order, open_frames

GREYS = [np.full((48, 64, 3), 10 * number, np.uint8) for number in range(12)]


@pytest.mark.parametrize(
    "names",
    [
        ["a2.png", "A10.JPG", "b1.png"],
        ["9.5.png", "12.25.png", "12.5.png"],
        ["s2_9.png", "s2_10.png", "s10_1.png"],
    ],
)
def test_natural_order(names):
    assert [file.name for file in natural_order(map(Path, names[::-1]))] == names


def test_a_folder_is_read_in_order_without_its_litter(tmp_path):
    folder = write_images(tmp_path / "fötos", GREYS, "shot{}.PNG")
    (folder / "._shot1.png").write_bytes(b"resource fork")
    (folder / "notes.txt").write_text("hello")
    frames = open_frames(folder)
    assert [image[0, 0, 0] for image in frames] == list(range(0, 120, 10))
    assert [image.shape for image in frames.read([3], grey=True)] == [(48, 64)]


def test_a_video_gives_the_frames_asked_for(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (64, 48))
    for image in GREYS:
        writer.write(image)
    writer.release()
    video = open_frames(tmp_path / "clip.mp4")
    assert (len(video), video.rate_hz, len(set(video.fingerprints()))) == (12, 10, 12)
    assert [image.mean() for image in video.read([2, 7, 11])] == pytest.approx([20, 70, 110], abs=4)


def test_bad_input_is_named(tmp_path):
    folder = write_images(tmp_path / "inner", GREYS[:2])
    with pytest.raises(InputError, match=r"did you mean .*inner"):
        open_frames(tmp_path)
    (folder / "frame1.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"frame1\.png is damaged"):
        list(open_frames(folder))
    (tmp_path / "clip.avi").write_text("not a video")
    with pytest.raises(InputError, match=r"clip\.avi is damaged"):
        open_frames(tmp_path / "clip.avi")
