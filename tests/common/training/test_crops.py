import numpy as np
import pytest

from common.training.crops import CROP_MARGIN, copy_random_crop

SIZE = 32 + 2 * CROP_MARGIN


def sample_crops(images, seed):
    crops = np.zeros((2, SIZE, SIZE, 3), np.float16)
    copy_random_crop(images, crops, np.random.default_rng(seed))
    return crops


@pytest.mark.parametrize("image_count", [1, 2])
def test_crops_are_the_padded_images_in_every_orientation_and_order(image_count):
    images = np.float16(np.random.default_rng(0).uniform(1, 2, (image_count, 32, 27, 3)))
    padded = np.zeros((2, SIZE, SIZE, 3), np.float16)
    padded[:, CROP_MARGIN : CROP_MARGIN + 32, CROP_MARGIN : CROP_MARGIN + 27] = images
    expected = {
        np.rot90(mirrored[::order], turns, (1, 2)).tobytes()
        for mirrored in (padded, padded[:, ::-1])
        for turns in range(4)
        for order in (1, -1)
    }
    assert {sample_crops(images, seed).tobytes() for seed in range(200)} == expected


def test_crops_prefer_the_overlap_of_both_masks():
    images = np.ones((2, 200, 200, 3), np.float16)
    images[0, :60, :, -1] = images[1, :, :60, -1] = 0
    overlaps = [sample_crops(images, seed)[..., -1].prod(axis=0).mean() for seed in range(100)]
    assert np.quantile(overlaps, 0.02) > 0.35
