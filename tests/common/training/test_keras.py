from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy import ndimage

import fundusnet
import sdrn
from common.models.config import Augmentation
from common.models.network import predict_field
from common.preprocessing.image import load_preprocessed_image
from common.training.examples import prepare_examples
from common.training.trainer import Trainer
from sdrn.method import SDRN
from sdrn.presets import DEFAULT


def test_fit_on_reloaded_model_matches_train_command(
    training_set, get_trained_run, read_history, tmp_path, request
):
    run = get_trained_run("sdrn", "default").directory
    request.getfixturevalue("eager_execution")  # only now, so that the command ran as a graph
    sdrn.load_pretrained().save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    trainer = sdrn.trainer(model, steps=10, learning_rate=0.0003)
    losses = trainer.fit(training_set, epochs=10, verbose=0).history["loss"]
    np.testing.assert_allclose(losses, read_history(run)["loss"][1:], atol=1e-4)
    with np.load(run / "checkpoint.npz") as stored:
        np.testing.assert_allclose(model.get_weights()[0], stored["arr_0"], atol=1e-4)


def test_a_short_training_recovers_a_known_motion(image_directory, retina):
    """From random weights. Shifts alone are learnt in seconds; noise and lesions take minutes."""
    settings = replace(
        DEFAULT.settings.replace(
            widths=(16, 16, 16, 4, 4), steps=1000, crop=32, learning_rate=0.003
        ),
        augmentation=Augmentation(shift=0.8, rotation=0, stretch=0, elastic=0),
    )
    keras.utils.set_random_seed(0)
    model = sdrn.build_model(widths=settings.widths)
    batches = prepare_examples([image_directory / "left"], DEFAULT, settings).split(0)[0]
    Trainer(model, SDRN, "default", settings).fit(batches, verbose=0)
    fixed = load_preprocessed_image(retina).normalized_image[192:512, 192:512]
    for motion in [(1, 0), (0, -1), (-1, 1)]:
        moving, estimate = np.roll(fixed, motion, axis=(1, 0)), np.zeros(2)
        for _ in range(16):  # symmetric half steps, since a briefly trained network may overshoot
            moved = ndimage.shift(moving, -estimate[::-1], order=1)
            difference = predict_field(model, fixed, moved, 8) - predict_field(
                model, moved, fixed, 8
            )
            estimate += np.median(difference, axis=(0, 1)) / 4
        np.testing.assert_allclose(estimate, motion, atol=0.25)


def test_a_batch_depends_on_its_seed_and_step_alone(training_set, image_directory):
    other_seed_batches = sdrn.dataset(image_directory, crop=32, batch_size=8, seed=1)
    streamed = next(iter(training_set.select_steps(range(5, 9)).stream()))[0]
    for name, array in training_set.make_batch(5).items():
        np.testing.assert_array_equal(streamed[name], array)
    for different in (training_set.make_batch(6), other_seed_batches.make_batch(5)):
        assert not np.array_equal(different["fixed"], streamed["fixed"])


def test_blank_images_give_a_finite_loss_and_gradient(package, training_set):
    import tensorflow as tf

    trainer = package.trainer(package.build_model())
    blank = {side: 0 * training_set.make_batch(0)[side] for side in ("fixed", "moving")}
    with tf.GradientTape() as tape:
        loss = trainer(training_set.make_batch(0) | blank, training=True)["loss"]
    np.testing.assert_array_equal(loss, 0)
    assert all(np.isfinite(g).all() for g in tape.gradient(loss, trainer.trainable_weights))


def test_the_pretrained_model_nests_in_another(package, inputs, tmp_path):
    pretrained = package.load_pretrained()
    assert type(pretrained).__module__.startswith("keras.")
    fixed, moving = (keras.Input((None, None, 1)) for _ in range(2))
    once = pretrained({"fixed": fixed, "moving": moving})
    twice = pretrained({"fixed": fixed, "moving": once["moved"]})
    keras.Model([fixed, moving], twice["field"]).save(tmp_path / "twice.keras")
    nested = keras.saving.load_model(tmp_path / "twice.keras")
    expected = pretrained(inputs | {"moving": pretrained(inputs)["moved"].numpy()})["field"]
    np.testing.assert_allclose(nested(list(inputs.values())), expected, atol=1e-5)


def test_model_of_another_package_or_preset_is_rejected(training_set, pair_files, tmp_path):
    fundusnet_model, paper_model = fundusnet.build_model(), sdrn.build_model("paper")
    for call_with_model in (
        lambda: sdrn.trainer(fundusnet_model),
        lambda: sdrn.register(*pair_files[:2], model=fundusnet_model),
        lambda: sdrn.export(tmp_path, model=fundusnet_model),
    ):
        with pytest.raises(sdrn.InputError, match="the model is one of fundusnet, not of sdrn"):
            call_with_model()
    with pytest.raises(sdrn.InputError, match="of the paper preset, not of default"):
        sdrn.register(*pair_files[:2], model=paper_model, preset="default")
    for trainer in (sdrn.trainer(paper_model), fundusnet.trainer(fundusnet_model)):
        with pytest.raises(sdrn.InputError, match="the dataset is of another package or preset"):
            trainer.fit(training_set)
