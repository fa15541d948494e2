import io

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from common.io.formats.jpeg_scans import omit_refinement_scans
from common.io.source_image import SourceImage


def encode_progressive(quality, **options):
    file = io.BytesIO()
    image = Image.fromarray(data.retina()[300:812, 200:712])
    image.save(file, "JPEG", quality=quality, progressive=True, **options)
    return file.getvalue(), list(Image.open(file).quantization.values())


@pytest.mark.parametrize(
    "options",
    [
        {"subsampling": 0},
        {"subsampling": 2},
        {"restart_marker_rows": 1},
        {"comment": b"\xff\xda\0\x08\1\1\0\1\x3f\x10\xff\xd9"},
    ],
)
def test_reduced_decoding_is_within_one_gray_level_and_full_decoding_is_exact(options, tmp_path):
    content, tables = encode_progressive(99, **options)
    assert len(omit_refinement_scans(content, tables, 4)) < 0.7 * len(content)
    (tmp_path / "image.jpg").write_bytes(content)
    image = SourceImage(tmp_path / "image.jpg")
    expected = cv2.imread(tmp_path / "image.jpg", cv2.IMREAD_REDUCED_COLOR_4)[..., 1]
    assert np.std(image.downsample(4)[..., 1] - expected.astype(float)) < 1
    np.testing.assert_array_equal(image.pixels, Image.open(io.BytesIO(content)))


def test_coarsely_quantized_file_keeps_every_scan():
    content, tables = encode_progressive(75)
    assert omit_refinement_scans(content, tables, 4) == content
