import cv2
import numpy as np
import pytest
from PIL import Image

from oilbird.formats.png import read_grey


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (400, 900)])
def test_whoever_wrote_an_image_its_pixels_are_the_same(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    pixels[10:] = np.arange(shape[1]) % 256  # rows that another filter suits
    cv2.imwrite(tmp_path / "opencv.png", pixels)
    Image.fromarray(pixels).save(tmp_path / "pillow.png")
    for name in ("opencv.png", "pillow.png"):
        np.testing.assert_array_equal(read_grey(tmp_path / name, one_of_many=True), pixels)


def test_real_scans_decode_as_opencv_decodes_them(data):
    for pattern in ("oxford_clip/radar/*.png", "radiate_fog/**/*.png", "mulran_scan/**/*.png"):
        path = min(data.glob(pattern))
        np.testing.assert_array_equal(
            read_grey(path, one_of_many=True), cv2.imread(path, cv2.IMREAD_GRAYSCALE)
        )
