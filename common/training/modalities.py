"""Augmentation that makes a photograph's crop resemble another modality, or hides its retina.

It alters only the network's inputs, which are contrast-normalized and have dark vessels. The loss
compares the unaltered structure images. Amplitudes are in units of the crop's standard deviation.
"""

import math

import cv2
import numpy as np
from keras import ops

from common.models.config import Augmentation
from common.nn.layers import Tensor, make_pixel_grid
from common.preprocessing.contrast import BACKGROUND_SIGMA, CONTRAST_LIMIT
from common.training.augmentation import map_log_uniform
from common.training.random_buffer import RandomBuffer, count_texture_samples
from common.types import Array

VESSEL_THRESHOLDS = (0.2, 0.9)  # darkness above which a pixel is treated as a vessel
VESSEL_SATURATIONS = (0.7, 4.0)  # darkness at which the response flattens, as with dye
VESSEL_AMPLITUDE = 3.0
INVERSION_PROBABILITY = 0.2  # that some or all of an image's vessels are bright
# For each effect: its probability in a simulated image, and its maximum amplitude.
VESSEL_WIDENING = (0.5, 1.0)
CENTRAL_REFLEX = (0.3, 2.0)
CAPILLARIES = (0.35, 2.5)
CHOROID = (0.35, 1.6)
SPECKLE = (0.5, 1.1)
MOTTLING = (0.6, 0.9)
UNRELATED_VESSELS = (0.35, 0.8)
LEAKAGE = (0.3, 4.0)
LASHES = (0.12, 4.0)
LOW_RESOLUTION = (0.35, 1.0)
LID_EDGE = (0.5, 4.0)
VESSEL_SIGMA = 0.8  # px: suppresses noise before the vessels are thresholded
LOW_RESOLUTION_SIGMA = 1.5  # px
LASH_PERIODS_PX = (8, 40)
OCCLUSION_EDGE_WIDTHS_PX = (0.5, 12)  # from a lid's sharp edge to haze
OCCLUSION_OPACITIES = (0.7, 1.6)  # clipped to 1, so that two thirds of the occlusions are opaque
# px inside an opaque occlusion up to which the field may still follow the visible retina
INTERPOLATION_DISTANCE_PX = 16


class CandidateSelection:
    """Half of a batch's images, stacked. Only they can be altered, which halves the cost.

    They are the fixed images of pairs 0 and 2 and the moving images of pairs 0 and 1 in every four,
    so the two images of a random pair are candidates independently.
    """

    def __init__(self, images: list[Tensor], random_buffer: RandomBuffer) -> None:
        pair_count, size = ops.shape(images[0])[:2]
        indices = ops.arange(0, pair_count, 2)
        self.indices = [indices, indices - indices // 2 % 2]
        self.fraction = ops.cast((pair_count + 1) // 2, "float32") / ops.cast(pair_count, "float32")
        self.images = self.gather(images)
        samples = [random_buffer.take_normal(1, 1, count_texture_samples(size)) for _ in images]
        self.random_buffer = RandomBuffer(self.gather(samples)[:, 0, 0])
        # Real textures, transposed or flipped so that they match neither image nor each other.
        unrelated = self.gather([ops.transpose(images[1], (0, 2, 1, 3)), images[0][:, ::-1]])
        self.unrelated_images = unrelated / _compute_deviation(unrelated)

    def gather(self, sides: list[Tensor]) -> Tensor:
        """Return the candidates' rows of the fixed and the moving tensor."""
        return ops.concatenate(
            [ops.take(*item, axis=0) for item in zip(sides, self.indices, strict=True)]
        )

    def scatter(self, rows: Tensor, sides: list[Tensor]) -> list[Tensor]:
        """Return the fixed and the moving tensor, with `rows` in place of the candidates' rows."""
        return [
            ops.scatter_update(side, indices[:, None], updates)
            for side, indices, updates in zip(sides, self.indices, ops.split(rows, 2), strict=True)
        ]

    def sample_event(self, probability: float) -> Tensor:
        """Return 1 or 0 for each candidate. Any image gets 1 with `probability`, up to 0.5."""
        return _sample_event(probability / self.fraction, self.random_buffer)


def simulate_modalities(
    images: list[Tensor],
    downsample_factor: Tensor,
    augmentation: Augmentation,
    random_buffer: RandomBuffer,
) -> list[Tensor]:
    """Replace each image of a pair by a simulated modality, with `modality_probability`."""
    if not augmentation.modality_probability:
        return images
    candidates = CandidateSelection(images, random_buffer)
    image, random_buffer = candidates.images, candidates.random_buffer
    deviation = _compute_deviation(image)
    simulated = _redraw_vessels(image / deviation, random_buffer)
    # Downsampling averages a background texture out faster than the vessels.
    background = _generate_background(candidates.unrelated_images, random_buffer)
    simulated += background * ops.rsqrt(candidates.gather([downsample_factor] * 2))
    simulated = _add_lashes(_add_leakage(simulated, random_buffer), random_buffer)
    blurred = _blur(simulated, LOW_RESOLUTION_SIGMA)
    simulated += _sample_amplitude(LOW_RESOLUTION, random_buffer) * (blurred - simulated)
    is_selected = candidates.sample_event(augmentation.modality_probability)
    image += is_selected * (_normalize(simulated, deviation) - image)
    return candidates.scatter(image, images)


def add_occlusions(
    images: list[Tensor], augmentation: Augmentation, random_buffer: RandomBuffer
) -> tuple[list[Tensor], Tensor | None]:
    """Hide part or all of each image behind haze or a lid, with `occlusion_probability`.

    Also return a mask that is 1 where the pair gives no evidence of motion, or None if disabled.
    """
    if not augmentation.occlusion_probability:
        return images, None
    candidates = CandidateSelection(images, random_buffer)
    image, random_buffer, size = candidates.images, candidates.random_buffer, images[0].shape[1]
    offset, edge_width, opacity, noise_gain = random_buffer.take_uniform(4)
    depth = _sample_ramp(image, random_buffer) + size * (1.2 * offset - 0.3)
    depth += 5 * _generate_noise(size, 32, random_buffer)
    edge_width = map_log_uniform(edge_width, *OCCLUSION_EDGE_WIDTHS_PX)
    opacity = ops.minimum(_map_uniform(opacity, *OCCLUSION_OPACITIES), 1.0)
    opacity *= candidates.sample_event(augmentation.occlusion_probability)
    # Normalization amplifies whatever remains, so an occlusion is rarely flat.
    background = _generate_background(candidates.unrelated_images, random_buffer)
    noise = _normalize(background, noise_gain * _compute_deviation(image))
    edge = _sample_amplitude(LID_EDGE, random_buffer) * _sample_sign(random_buffer)
    edge *= ops.tanh(depth / edge_width) * ops.exp(-ops.abs(depth) / BACKGROUND_SIGMA)
    occluded = image + opacity * (ops.sigmoid(depth / edge_width) * (noise - image) + edge)
    occluded = ops.clip(occluded, -CONTRAST_LIMIT, CONTRAST_LIMIT)
    is_hidden = (depth > INTERPOLATION_DISTANCE_PX + 2 * edge_width) & (opacity == 1)
    masks = candidates.scatter(ops.cast(is_hidden, "float32"), [ops.zeros_like(images[0])] * 2)
    return candidates.scatter(occluded, images), ops.maximum(*masks)


def _redraw_vessels(image: Tensor, random_buffer: RandomBuffer) -> Tensor:
    """Give the vessels another profile, width and polarity, and attenuate the rest of `image`."""
    threshold, saturation, polarity_bias, background_gain = random_buffer.take_uniform(4)
    smoothed = _blur(image, VESSEL_SIGMA)
    darkness = ops.relu(-(image + smoothed) / 2 - _map_uniform(threshold, *VESSEL_THRESHOLDS))
    vessels = ops.tanh(darkness / map_log_uniform(saturation, *VESSEL_SATURATIONS))
    widened = ops.tanh(2 * _blur(vessels, 1.5 * VESSEL_SIGMA))
    vessels += _sample_amplitude(VESSEL_WIDENING, random_buffer) * (widened - vessels)
    vessel_core = ops.clip(-smoothed - 1.5, 0.0, 1.0)
    vessels *= 1 - _sample_amplitude(CENTRAL_REFLEX, random_buffer) * vessel_core / 2
    # In an early angiogram, the arteries are filled while the veins are still dark.
    noise = _generate_noise(image.shape[1], 32, random_buffer)
    mixed_polarity = ops.tanh(3 * (noise + _map_uniform(polarity_bias, -2.5, 1.5)))
    visibility = ops.clip(1 + 0.35 * noise, 0.1, 1.3)
    is_inverted = _sample_event(INVERSION_PROBABILITY, random_buffer)
    polarity = visibility + is_inverted * (mixed_polarity - visibility)
    background = _map_uniform(background_gain, -0.3, 0.7) * (image + darkness) * (1 - widened)
    return background - VESSEL_AMPLITUDE * polarity * vessels


def _generate_background(unrelated: Tensor, random_buffer: RandomBuffer) -> Tensor:
    """Return a random mixture of the textures that only one image of a pair shows."""
    size = unrelated.shape[1]
    speckle, fine, medium, coarse = (_generate_noise(size, n, random_buffer) for n in (2, 4, 8, 16))
    capillary_scale, choroid_scale, mottling_scale = random_buffer.take_uniform(3)
    # The zero crossings of smooth noise form a network of curved lines.
    capillaries = -ops.exp(-ops.square(_blend(fine, medium, capillary_scale) / 0.35))
    choroid = ops.exp(-ops.square(_blend(medium, coarse, choroid_scale) / 0.45))
    textures = (
        (CAPILLARIES, capillaries),
        (CHOROID, choroid * _sample_sign(random_buffer)),
        (SPECKLE, speckle),
        (MOTTLING, _blend(fine, medium, mottling_scale)[:, ::-1]),
        (UNRELATED_VESSELS, unrelated),
    )
    return sum(_sample_amplitude(effect, random_buffer) * texture for effect, texture in textures)


def _add_leakage(image: Tensor, random_buffer: RandomBuffer) -> Tensor:
    """Cover vessels with irregular patches, as pooled dye, drusen and atrophy do."""
    coarse, fine = (_generate_noise(image.shape[1], n, random_buffer) for n in (16, 4))
    threshold, softness = random_buffer.take_uniform(2)
    patches = ops.sigmoid((coarse + 0.2 * fine - 0.8 - threshold) / (0.05 + 0.3 * softness))
    amplitude = _sample_amplitude(LEAKAGE, random_buffer)
    return image + patches * (amplitude * _sample_sign(random_buffer) - ops.tanh(amplitude) * image)


def _add_lashes(image: Tensor, random_buffer: RandomBuffer) -> Tensor:
    """Add nearly parallel stripes, as lashes and the motion lines of OCT angiography are."""
    period = map_log_uniform(random_buffer.take_uniform(1)[0], *LASH_PERIODS_PX)
    curvature, extent = (_generate_noise(image.shape[1], 32, random_buffer) for _ in range(2))
    phase = 2 * math.pi * (_sample_ramp(image, random_buffer) + 2 * curvature) / period
    stripes = ops.sigmoid(8 * (ops.sin(phase) - 0.6)) * ops.sigmoid(3 * extent + 1)
    amplitude = _sample_amplitude(LASHES, random_buffer)
    return image + stripes * (amplitude * _sample_sign(random_buffer) - ops.tanh(amplitude) * image)


def _normalize(image: Tensor, deviation: Tensor) -> Tensor:
    """Subtract the local mean and scale to `deviation`, as preprocessing does."""
    detail = image - _blur(image, BACKGROUND_SIGMA)
    scaled = detail * deviation / _compute_deviation(detail)
    return ops.clip(scaled, -CONTRAST_LIMIT, CONTRAST_LIMIT)


def _compute_deviation(image: Tensor) -> Tensor:
    # The constant keeps a blank crop finite.
    return ops.sqrt(ops.mean(ops.square(image), axis=(1, 2, 3), keepdims=True) + 1e-4)


def _generate_noise(size: int, spacing: int, random_buffer: RandomBuffer) -> Tensor:
    """Return smooth noise with a deviation of about 1, and independent knots `spacing` px apart."""
    knot_count = size // spacing
    identity = np.eye(knot_count, dtype=np.float32)
    matrix = cv2.resize(identity, (knot_count, size), interpolation=cv2.INTER_CUBIC)
    return _apply_separable_filter(random_buffer.take_normal(knot_count, knot_count, 1), matrix)


def _blur(image: Tensor, sigma: float) -> Tensor:
    indices = np.arange(image.shape[1], dtype=np.float32)
    distances = np.abs(indices[:, None] - indices) / sigma
    # Truncation avoids subnormal weights, which are slow on a CPU.
    weights = np.exp(-(np.minimum(distances, 4) ** 2) / 2) * (distances < 4)
    return _apply_separable_filter(image, weights / weights.sum(axis=1, keepdims=True))


def _apply_separable_filter(image: Tensor, matrix: Array) -> Tensor:
    """Multiply both axes of `(n, k, k, 1)` by `(size, k)`. It is faster than a convolution."""
    return ops.expand_dims(ops.matmul(matrix, ops.matmul(ops.squeeze(image, 3), matrix.T)), 3)


def _sample_ramp(image: Tensor, random_buffer: RandomBuffer) -> Tensor:
    """Return the signed distance in px from a random line through the center of `image`."""
    x, y = ops.split(make_pixel_grid(image) - (image.shape[1] - 1) / 2, 2, axis=-1)
    angle = 2 * math.pi * random_buffer.take_uniform(1)[0]
    return x * ops.cos(angle) + y * ops.sin(angle)


def _sample_amplitude(effect: tuple[float, float], random_buffer: RandomBuffer) -> Tensor:
    """Return a uniform amplitude with the effect's probability, and otherwise 0."""
    probability, max_amplitude = effect
    return max_amplitude * ops.relu(1 - random_buffer.take_uniform(1)[0] / probability)


def _sample_event(probability: Tensor, random_buffer: RandomBuffer) -> Tensor:
    return ops.cast(random_buffer.take_uniform(1)[0] < probability, "float32")


def _sample_sign(random_buffer: RandomBuffer) -> Tensor:
    return ops.sign(random_buffer.take_normal(1, 1, 1))


def _blend(first: Tensor, second: Tensor, fraction: Tensor) -> Tensor:
    """Mix two independent noise images, and preserve their deviation."""
    return ops.sqrt(1 - fraction) * first + ops.sqrt(fraction) * second


def _map_uniform(fraction: Tensor, minimum: float, maximum: float) -> Tensor:
    return minimum + (maximum - minimum) * fraction
