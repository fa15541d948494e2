"""Finding the pairs that show an eye on which a model was trained."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from common.datasets.grouping import find_connected_components
from common.datasets.pairs import Pair
from common.errors import InputError
from common.io.source_image import SourceImage


def find_seen_pairs(pairs: Sequence[Pair], fingerprints: Sequence[str]) -> list[bool]:
    """Return whether each pair has a training image, or shows the same eye as one that does."""
    training_fingerprints = set(fingerprints)
    size_labels = {fingerprint.partition(":")[0] for fingerprint in fingerprints}

    @cache
    def is_training_image(path: Path | None) -> bool:
        if path and training_fingerprints:
            with suppress(InputError):  # The image's row reports the error.
                image = SourceImage(path)
                # The size is in the header, so most images needn't be decoded.
                return (
                    image.size_label in size_labels and image.fingerprint in training_fingerprints
                )
        return False

    eyes = find_connected_components(
        [{pair.eye, pair.fixed, pair.moving} - {"", None} for pair in pairs]
    )
    seen_eyes = {
        eye
        for eye, pair in zip(eyes, pairs, strict=True)
        if is_training_image(pair.fixed) or is_training_image(pair.moving)
    }
    return [eye in seen_eyes for eye in eyes]
