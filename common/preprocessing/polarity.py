"""Whether an image's vessels are dark or bright."""

from collections.abc import Iterator

from common.preprocessing.image import PreprocessedImage

MIN_POLARITY = 0.04  # nearly all retinas are above this, and nearly all natural images below
MIN_COLOR_RATIO = 1.15  # red over blue, above which an image is not grayscale


def normalize_vessel_polarity(image: PreprocessedImage) -> PreprocessedImage:
    """Return `image`, inverted if its vessels are bright. Color images have dark vessels."""
    red, _, blue = image.mean_color
    if red > MIN_COLOR_RATIO * blue or image.ridge_statistics.polarity > -MIN_POLARITY:
        return image
    return image.inverted


def generate_polarities(
    fixed: PreprocessedImage, moving: PreprocessedImage
) -> Iterator[tuple[PreprocessedImage, PreprocessedImage]]:
    """Yield the pair with dark vessels, and then with an image of uncertain polarity inverted."""
    fixed, moving = normalize_vessel_polarity(fixed), normalize_vessel_polarity(moving)
    yield fixed, moving
    fixed_polarity, moving_polarity = (image.ridge_statistics.polarity for image in (fixed, moving))
    if fixed_polarity < min(moving_polarity, MIN_POLARITY):
        yield fixed.inverted, moving
    elif moving_polarity < MIN_POLARITY:
        yield fixed, moving.inverted
