"""Loading a pair's landmarks, excluding the erroneous one in FIRE's published files."""

import numpy as np

from common.datasets.pairs import Pair
from common.io.landmarks import read_landmarks
from common.log import logger
from common.types import Array

# FIRE's published file has one landmark that is wrong by 176 px.
WRONG_LANDMARK = ("control_points_P37_1_2.txt", 5)
FIRE_LANDMARK_COUNT = 10


def load_pair_landmarks(pair: Pair) -> Array | None:
    if pair.points is None:
        return None
    landmarks = read_landmarks(pair.points)
    filename, row_index = WRONG_LANDMARK
    if pair.points.name == filename and len(landmarks) == FIRE_LANDMARK_COUNT:
        logger.warning(
            f"Dropped row {row_index + 1} of {filename}, which is wrong in FIRE's published file."
        )
        return np.delete(landmarks, row_index, axis=0)
    return landmarks
