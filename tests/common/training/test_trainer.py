"""`trainer` with a user's own losses, network and callbacks."""

import keras
import numpy as np
import pytest
from keras import ops

import sdrn
from common.models.training_record import read_record
from common.nn import devices
from tests.support.keras_models import build_custom_model


@pytest.fixture(scope="module")
def batch(training_set):
    return training_set.make_batch(0)


def compute_absolute_error(fixed, moved):
    return ops.mean(ops.abs(fixed - moved), axis=(1, 2, 3))


@pytest.mark.parametrize("similarity", [compute_absolute_error, keras.losses.MeanAbsoluteError()])
def test_custom_model_loss_is_similarity_plus_weighted_regularizer(batch, similarity):
    """The `paper` preset adds no other term, and without motion its mask is 1 everywhere."""
    losses = {"similarity": similarity, "regularizer": "mse", "smoothness": 0.5}
    trainer = sdrn.trainer(build_custom_model(stride=1), preset="paper", **losses)
    static_batch = {name: array.copy() for name, array in batch.items()}
    static_batch["random"][:] = 0
    static_batch["fixed"][..., 2] = static_batch["moving"][..., 2] = 1

    outputs = {name: np.array(x) for name, x in trainer(static_batch).items()}

    error = np.abs(outputs["fixed"] - outputs["moved"]).mean((1, 2, 3))
    penalty = np.square(outputs["field"]).mean((1, 2, 3))
    assert min(error.mean(), penalty.mean()) > 0.001
    np.testing.assert_allclose(outputs["loss"], error + 0.5 * penalty, rtol=1e-4)


def test_custom_losses_replace_both_terms_of_the_paper_loss(package, batch):
    trainer = package.trainer(
        package.build_model(),
        similarity=lambda fixed, moved: ops.full((len(fixed),), 2.0),
        regularizer=lambda ignored, field: ops.full((len(field),), 30.0),
        smoothness=0.1,
    )
    head_weight_sum = {"sdrn": 0.9 + 0.6 + 0.3, "fundusnet": 1}[package.__name__]
    np.testing.assert_allclose(trainer(batch)["loss"], [head_weight_sum * 5] * 8, rtol=1e-6)


def test_trainer_takes_subclassed_model(batch):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.convolution = keras.layers.Conv2D(2, 3, padding="same")

        def call(self, inputs):
            return {"field": self.convolution(inputs["fixed"] - inputs["moving"])}

    trainer = sdrn.trainer(Subclassed())
    assert len(trainer.trainable_weights) == 2
    assert trainer(batch)["field"].shape == (8, 32, 32, 2)


def test_invalid_model_or_loss_is_rejected():
    inputs = build_custom_model().input
    for model, message in [
        ("run", "to field, .*, got str"),
        (keras.Sequential([keras.Input((8,)), keras.layers.Dense(2)]), "does not take those"),
        (keras.Model(inputs, {"flow": inputs["fixed"] * 2}), 'a dict with "field"'),
        (keras.Model(inputs, inputs["fixed"] - inputs["moving"]), r"has shape \(256, 256, 1\)"),
    ]:
        with pytest.raises(sdrn.InputError, match=message):
            sdrn.trainer(model)
    with pytest.raises(sdrn.InputError, match="expected similarity to be a Keras loss"):
        sdrn.trainer(build_custom_model(), similarity=9)
    with pytest.raises(sdrn.InputError, match="pass similarity= and regularizer="):
        sdrn.trainer(build_custom_model()).compile("adam", loss=sdrn.NCC())


def test_fit_runs_keras_callbacks_on_validation_data(custom_fit):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    validation_losses = custom_fit.history["val_loss"]
    # With a `min_delta` that no epoch reaches, EarlyStopping restores the first epoch.
    assert len(validation_losses) == 2 and validation_losses[0] != validation_losses[1]
    first, second = (
        keras.saving.load_model(custom_fit.directory / f"epoch-{n}.keras") for n in (1, 2)
    )
    np.testing.assert_array_equal(custom_fit.model.get_weights()[0], first.get_weights()[0])
    assert not np.array_equal(first.get_weights()[0], second.get_weights()[0])
    events = EventAccumulator(str(custom_fit.directory / "logs/validation")).Reload()
    logged = [event.tensor_proto.tensor_content for event in events.Tensors("epoch_loss")]
    np.testing.assert_allclose(np.frombuffer(b"".join(logged), np.float32), validation_losses)


def test_validation_subset_holds_the_other_eye(training_set, validation_set):
    counts = [sum(map(len, dataset.groups)) for dataset in (training_set, validation_set)]
    assert sorted(counts) == [1, 2]
    with pytest.raises(sdrn.InputError, match="expected subset to be training or validation"):
        sdrn.dataset("anywhere", subset="test")


def test_record_survives_keras_save_and_load_until_weights_change(tmp_path):
    sdrn.load_pretrained().save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    record = read_record(model)
    assert record.is_complete and len(record.image_fingerprints) > 200

    untrained = sdrn.build_model()
    assert read_record(untrained).is_complete and not read_record(untrained).image_fingerprints
    untrained.set_weights([array + 1 for array in untrained.get_weights()])
    assert not read_record(untrained).is_complete


def test_xla_is_off_on_cpu_when_tensorflow_sees_a_gpu(image_directory, tmp_path, monkeypatch):
    import tensorflow as tf

    class TrainerCreatedError(Exception):
        pass

    def report_jit_compile(trainer, *arguments):
        raise TrainerCreatedError(trainer.jit_compile)

    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
    monkeypatch.setattr(devices, "list_gpus", lambda: ["/device:GPU:0"])
    monkeypatch.setattr("common.training.loop._fit_remaining_steps", report_jit_compile)
    assert sdrn.trainer(build_custom_model()).jit_compile  # Keras's own choice
    assert devices.select_jit_compile(["/device:GPU:0"]) == "auto"
    with pytest.raises(TrainerCreatedError, match="False"):
        sdrn.train(image_directory / "left/1.png", tmp_path, device="cpu", widths=(2,) * 5)
