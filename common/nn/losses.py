"""The two terms of an unsupervised registration loss. Both compute in float32."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from common.errors import InputError
from common.nn.layers import Tensor, serializable

# Added to each variance. It is far below that of one gray level in 255, and makes a blank image
# score 0 with a finite gradient.
VARIANCE_FLOOR = 1e-9
# Of an image's variance, added to each window's. Rounding would otherwise dominate a flat window.
LOCAL_VARIANCE_FLOOR = 1e-4
IMAGE_AXES = (1, 2, 3)

PairLoss = Callable[[Tensor, Tensor], Tensor]
FieldLoss = Callable[[Tensor], Tensor]  # gives `(n,)` values for a field; lower is better


def compute_ncc(fixed: Tensor, moved: Tensor) -> Tensor:
    """Return `(n,)` normalized cross-correlations: SDRN's equations 6 to 8, and FundusNet's 1."""
    a, b = (image - ops.mean(image, axis=IMAGE_AXES, keepdims=True) for image in (fixed, moved))
    covariance, fixed_variance, moved_variance = (
        ops.mean(product, axis=IMAGE_AXES) for product in (a * b, a * a, b * b)
    )
    return (
        covariance
        * ops.rsqrt(fixed_variance + VARIANCE_FLOOR)
        * ops.rsqrt(moved_variance + VARIANCE_FLOOR)
    )


def compute_local_ncc(fixed: Tensor, moved: Tensor, window: int) -> Tensor:
    """Return the `(n,)` means of the NCC in a square of side `window` around each pixel.

    The square is truncated at the image's edge.
    """

    def compute_local_mean(image: Tensor) -> Tensor:
        for pool_size in ((window, 1), (1, window)):
            image = ops.average_pool(image, pool_size, strides=1, padding="same")
        return image

    def compute_inverse_deviation(image: Tensor, local_mean: Tensor) -> Tensor:
        variance = ops.relu(compute_local_mean(image * image) - local_mean * local_mean)
        global_variance = ops.mean(image * image, axis=IMAGE_AXES, keepdims=True)
        return ops.rsqrt(variance + LOCAL_VARIANCE_FLOOR * global_variance + VARIANCE_FLOOR)

    a, b = (image - ops.mean(image, axis=IMAGE_AXES, keepdims=True) for image in (fixed, moved))
    mean_a, mean_b = compute_local_mean(a), compute_local_mean(b)
    covariance = compute_local_mean(a * b) - mean_a * mean_b
    return ops.mean(
        covariance * compute_inverse_deviation(a, mean_a) * compute_inverse_deviation(b, mean_b),
        axis=IMAGE_AXES,
    )


def compute_gradient_energy(field: Tensor) -> Tensor:
    """Return the `(n,)` mean squared norms of a field's forward differences: SDRN's equation 11.

    The paper uses a sum. With a mean, the loss weight is independent of the image size.
    """
    return sum(map(_compute_mean_squared_norm, _compute_differences(field)))


def compute_bending_energy(field: Tensor) -> Tensor:
    """Return the `(n,)` means of `|f_xx|² + 2 |f_xy|² + |f_yy|²` (Rueckert et al. 1999)."""
    # The two mixed differences are equal, which gives the factor 2.
    return sum(map(compute_gradient_energy, _compute_differences(field)))


def _compute_differences(field: Tensor) -> tuple[Tensor, Tensor]:
    return field[:, 1:] - field[:, :-1], field[:, :, 1:] - field[:, :, :-1]


def _compute_mean_squared_norm(vectors: Tensor) -> Tensor:
    """Return 0 for an empty tensor, such as the differences of a field with one cell."""
    _, height, width, _ = ops.shape(vectors)
    count = ops.maximum(ops.cast(height * width, "float32"), 1.0)
    return ops.sum(ops.square(vectors), axis=IMAGE_AXES) / count


@serializable
class NCC(keras.losses.Loss):
    """The negative normalized cross-correlation of `(fixed, moved)`, each `(n, h, w, c)`.

    It is -1 for a perfect match, and 0 for a constant image.

    Args:
        window: None correlates the whole images. An odd number of px gives the mean correlation in
            squares of that side, which tolerates a contrast that varies across the image.

    Raises:
        ValueError: If `window` is not an odd integer of at least 3.
    """

    def __init__(self, name: str = "ncc", *, window: int | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, **{**kwargs, "dtype": "float32"})
        if not isinstance(name, str):
            raise TypeError(
                f"Expected `name` to be a string. Got {name!r}; pass `window=` by name."
            )
        if window is not None and not (isinstance(window, int) and window >= 3 and window % 2):
            raise ValueError(f"Expected `window` to be an odd integer from 3 up. Got {window!r}.")
        self.window = window

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if self.window:
            return -compute_local_ncc(y_true, y_pred, self.window)
        return -compute_ncc(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "window": self.window}


@serializable
class GradientLoss(keras.losses.Loss):
    """The mean squared gradient of the field that is passed as `y_pred`. `y_true` is ignored."""

    def __init__(self, name: str = "gradient_loss", **kwargs: Any) -> None:
        super().__init__(name=name, **{**kwargs, "dtype": "float32"})

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return compute_gradient_energy(y_pred)


@serializable
class BendingEnergy(keras.losses.Loss):
    """The mean squared second differences of the field `y_pred`. `y_true` is ignored.

    Unlike `GradientLoss`, it is 0 for any affine field.
    """

    def __init__(self, name: str = "bending_energy", **kwargs: Any) -> None:
        super().__init__(name=name, **{**kwargs, "dtype": "float32"})

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return compute_bending_energy(y_pred)


def make_pair_loss(loss: Any, parameter_name: str) -> PairLoss:
    """Return a Keras loss, its name or a function as a function that gives one value a pair."""
    try:
        loss = keras.losses.get(loss)
    except ValueError as error:
        raise InputError(
            f"expected {parameter_name} to be a Keras loss or a function, got {loss!r}"
        ) from error
    # Calling a `Loss` would average over the batch, and over the devices too.
    function = loss.call if isinstance(loss, keras.losses.Loss) else loss

    def compute_pair_loss(y_true: Tensor, y_pred: Tensor) -> Tensor:
        values = ops.cast(function(y_true, y_pred), "float32")
        return ops.mean(values, tuple(range(1, values.ndim))) if values.ndim > 1 else values

    return compute_pair_loss
