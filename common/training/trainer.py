"""A Keras model whose forward pass augments a batch, predicts its fields and computes the loss."""

import contextlib
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from common.errors import InputError
from common.models.config import Settings
from common.models.interface import validate_model
from common.models.method import Method
from common.models.network import INPUT_NAMES, get_field_output
from common.models.training_record import TrainingRecord, read_record, write_record
from common.nn.antisymmetry import has_antisymmetric_head
from common.nn.layers import Tensor, upsample_bicubic, warp_image
from common.nn.losses import NCC, FieldLoss, GradientLoss, compute_ncc, make_pair_loss
from common.nn.model import get_regressor
from common.training.augmentation import (
    add_synthetic_lesions,
    apply_random_degradation,
    apply_random_warp,
)
from common.training.consistency import compute_hidden_motion_loss, predict_fields
from common.training.crops import CROP_MARGIN
from common.training.dataset import PLANE_COUNT, Dataset
from common.training.modalities import add_occlusions, simulate_modalities
from common.training.optimizers import create_optimizer
from common.training.random_buffer import RandomBuffer


class Trainer(keras.Model):
    """Trains `model` in place, on the batches of a `dataset`, and records their images in it.

    The package's own architecture is trained with its paper's loss. For any other, the loss is
    `similarity + settings.smoothness * regularizer`. The preset's consistency terms add to either.
    """

    def __init__(
        self,
        model: keras.Model,
        method: Method,
        preset: str,
        settings: Settings,
        *,
        similarity: Any = None,
        regularizer: Any = None,
        jit_compile: bool | str = "auto",
    ) -> None:
        validate_model(model)
        super().__init__(name="trainer", dtype="float32")
        self.model = model
        self.method, self.preset, self.settings = method, preset, settings
        self.pipeline = method.get_preset(preset).pipeline
        self.compute_paper_loss = method.import_model_module().compute_loss
        self.similarity = make_pair_loss(similarity or NCC(), "similarity")
        self.regularizer = make_pair_loss(regularizer or GradientLoss(), "regularizer")
        self.active_record: TrainingRecord | None = None  # set while `fit` reads a `Dataset`
        self.built = True
        is_float16 = (get_regressor(model) or model).compute_dtype == "float16"
        optimizer = create_optimizer(settings, scale_loss=is_float16)
        self.compile(optimizer=optimizer, jit_compile=jit_compile)

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """Call Keras's `compile`. Without `optimizer`, the current one is kept."""
        if loss is not None or kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise InputError(
                "a trainer has no targets, so compile takes no loss or metrics; pass similarity= "
                "and regularizer= to trainer()"
            )
        super().compile(optimizer or self.optimizer, **kwargs)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Call Keras's `fit`. A `Dataset` is read in seeded order, with new batches each epoch."""
        if not isinstance(x, Dataset):
            return super().fit(x, *args, **kwargs)
        record = self._get_initial_record()
        for dataset in (x, kwargs.get("validation_data")):
            if isinstance(dataset, Dataset):
                self._validate_dataset(dataset)
                record = record.add_images(dataset.image_fingerprints)
        kwargs = {"steps_per_epoch": len(x), **kwargs, "shuffle": False}
        batches = x.stream(getattr(self, "distribute_strategy", None))  # TensorFlow only
        write_record(self.model, record)
        self.active_record = record
        try:
            return super().fit(batches, *args, **kwargs)
        finally:
            self.active_record = None
            # JAX may have released the weights of an interrupted step. The record then stays stale.
            with contextlib.suppress(RuntimeError, ValueError):
                write_record(self.model, record)

    def save(self, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        """Save `model`, without the augmentation and the optimizer. `ModelCheckpoint` calls it."""
        if self.active_record:
            write_record(self.model, self.active_record)
        return self.model.save(filepath, *args, **kwargs)

    def to_json(self, **kwargs: Any) -> str:
        """Return the architecture of `model`, which the `TensorBoard` callback draws."""
        return self.model.to_json(**kwargs)

    def call(self, batch: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        images, (fixed, moving), loss_mask, hidden_mask = self._augment(batch)
        regressor = get_regressor(self.model)
        network = partial(regressor or self._predict_single_field, training=training)
        antisymmetry_weight = self.settings.augmentation.antisymmetry_weight
        if regressor and has_antisymmetric_head(regressor):
            antisymmetry_weight = 0  # The term is 0, and would cost another prediction.
        fields, antisymmetry_loss = predict_fields(network, images, antisymmetry_weight)

        def upsample_field(field: Tensor) -> Tensor:
            return upsample_bicubic(field, fixed.shape[1] // field.shape[1])

        def compute_similarity_loss(field: Tensor) -> Tensor:
            moved = warp_image(moving, upsample_field(field))
            return self.similarity(fixed * loss_mask, moved * loss_mask)

        def compute_regularization_loss(field: Tensor) -> Tensor:
            return self.regularizer(ops.zeros_like(field), field)

        compute_loss = self.compute_paper_loss if regressor else _compute_single_field_loss
        loss = compute_loss(
            self.settings, fields, compute_similarity_loss, compute_regularization_loss
        )
        loss += antisymmetry_loss + compute_hidden_motion_loss(fields[0], hidden_mask)
        self.add_loss(ops.mean(loss))
        if training:
            return {"loss": loss}
        field = upsample_field(fields[0])
        moved = warp_image(moving, field)
        return {
            "loss": loss,
            "before": compute_ncc(fixed * loss_mask, moving * loss_mask),
            "after": compute_ncc(fixed * loss_mask, moved * loss_mask),
            "fixed": fixed,
            "moving": moving,
            "moved": moved,
            "field": field,
        }

    def _predict_single_field(self, pairs: Tensor, training: bool) -> Tensor:
        inputs = dict(zip(INPUT_NAMES, ops.split(pairs, 2, axis=-1), strict=True))
        return get_field_output(self.model(inputs, training=training))

    def _get_initial_record(self) -> TrainingRecord:
        # `build_model` always writes a record, so that architecture has an unknown history without
        # one. Any other model without a record is taken to be untrained.
        record = read_record(self.model, allow_new_weights=True)
        is_complete = record.is_complete if record else not get_regressor(self.model)
        fingerprints = record.image_fingerprints if record else ()
        return TrainingRecord(self.method.package, self.preset, fingerprints, is_complete)

    def _validate_dataset(self, dataset: Dataset) -> None:
        if type(dataset.settings) is not type(self.settings) or dataset.pipeline != self.pipeline:
            raise InputError(
                "the dataset is of another package or preset than the trainer, which is "
                f"{self.method.package} with preset={self.preset!r}"
            )

    def _augment(
        self, batch: dict[str, Tensor]
    ) -> tuple[list[Tensor], list[Tensor], Tensor, Tensor | None]:
        """Return the network's inputs, the loss's images and mask, and the occlusions' mask."""
        augmentation, crop = self.settings.augmentation, batch["fixed"].shape[1] - 2 * CROP_MARGIN
        random_buffer = RandomBuffer(batch["random"])
        motion_scale = augmentation.min_motion_scale ** random_buffer.take_uniform(1)[0]
        sides = []
        for side in INPUT_NAMES:
            planes = ops.cast(batch[side], "float32")
            warped = apply_random_warp(planes, crop, motion_scale, augmentation, random_buffer)
            sides.append(ops.split(warped, PLANE_COUNT, axis=-1))
        images, structures, masks = (list(planes) for planes in zip(*sides, strict=True))
        # A real field-of-view border is static. One that moved with the image would leak the warp.
        overlap_mask = masks[0] * masks[1]
        downsample_factor = ops.reshape(batch["level"], (-1, 1, 1, 1))
        images = simulate_modalities(images, downsample_factor, augmentation, random_buffer)
        images = [
            apply_random_degradation(image, downsample_factor, augmentation, random_buffer)
            for image in images
        ]
        images = add_synthetic_lesions(images, downsample_factor, augmentation, random_buffer)
        images, hidden_mask = add_occlusions(images, augmentation, random_buffer)
        border = self.pipeline.loss_border_width
        interior_mask = np.pad(np.ones((crop - 2 * border,) * 2, np.float32), border)
        return (
            [image * overlap_mask for image in images],
            structures,
            overlap_mask * interior_mask[..., None],
            hidden_mask,
        )


def _compute_single_field_loss(
    settings: Settings, fields: list[Tensor], similarity: FieldLoss, regularizer: FieldLoss
) -> Tensor:
    return similarity(fields[0]) + settings.smoothness * regularizer(fields[0])
