import json

import pytest

from common.errors import InputError
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("method", [SDRN, FUNDUSNET], ids=lambda method: method.package)
def test_settings_round_trip_with_the_keys_of_format_1(method, preset):
    stored = json.loads((method.weights_directory / preset / "run.json").read_text())["settings"]

    settings = type(method.get_preset(preset).settings).from_record(stored)

    # The pretrained `default` run predates `equalised`, which is therefore optional.
    written = json.loads(json.dumps(settings.to_record()))
    assert written.keys() - stored.keys() <= {"equalised"}
    assert {key: written[key] for key in stored} == stored


def test_cache_key_is_the_text_that_job_directories_of_format_1_hashed():
    assert SDRN.get_preset("paper").settings.format_cache_key() == (
        "SdrnSettings(widths=(24, 48, 96, 64, 64), crop=256, batch_size=5, steps=30000, "
        "learning_rate=0.002, smoothness=0.05, augmentation=Augmentation(shift=8, rotation=0.02, "
        "stretch=0.01, elastic=0.7, elastic_spacing=64, calmest=0.2, noise=0.0, blur=0.0, "
        "lesions=0), size=256, scales=3, structure=True, strided=False, context=3, equalised=True)"
    )


def test_optional_keys_are_stored_only_when_enabled():
    settings = SDRN.get_preset("default").settings
    record = settings.to_record()
    assert record["augmentation"]["modality_probability"] > 0
    assert type(settings).from_record(record) == settings

    del record["augmentation"]["modality_probability"]
    disabled = type(settings).from_record(record)

    assert disabled.augmentation.modality_probability == 0
    assert disabled.to_record() == record
    assert "modality_probability" not in disabled.format_cache_key()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 1e3}, "steps to be an integer, got 1000.0"),
        ({"steps": [5]}, r"steps to be one value, got \[5\]"),
        ({"widths": 16}, "widths to be a sequence of integers, got 16"),
        ({"smoothness": float("inf")}, "smoothness to be a finite number, got inf"),
    ],
)
def test_setting_of_the_wrong_type_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        SDRN.get_preset("default").settings.replace(**changes)
