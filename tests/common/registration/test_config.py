from dataclasses import replace

import numpy as np
import pytest

from common.errors import RegistrationError
from common.registration.config import RegistrationConfig
from common.registration.pipelines import RefinementPipeline
from common.registration.registrar import Registrar
from sdrn.method import SDRN


def register_with_config(fixed, moving, config, *, global_only=False):
    registrar = Registrar.create(SDRN, global_only=global_only)
    preset = replace(registrar.preset, pipeline=RefinementPipeline(config))
    registrar = replace(registrar, preset=preset)
    return registrar.register(*registrar.load_pair(fixed, moving))


@pytest.mark.parametrize("working_width", [512, 896])
def test_known_motion_is_recovered_at_other_working_width(known_pair, landmarks, working_width):
    config = RegistrationConfig(working_width=working_width)
    fixed, moving, result = register_with_config(*known_pair[:2], config)
    for image in (fixed, moving):
        assert image.working_field_of_view.width == pytest.approx(working_width, rel=1e-3)
    residuals = result.transform.map_points(landmarks[:, 2:]) - landmarks[:, :2]
    assert np.linalg.norm(residuals, axis=1).mean() < 0.35


@pytest.mark.parametrize(
    ("thresholds", "reason"),
    [
        ({"min_agreement": 0.999}, "the vessels don't agree .*0.999 is needed"),
        (
            {
                "min_significance": 999,
                "high_confidence_agreement": 1,
                "supported_high_confidence_agreement": 1,
            },
            r"the vessels don't agree .*999\.0 is needed",
        ),
        ({"min_overlap": 1.01}, "overlap too little to be sure"),
        ({"max_distortion": 1.01}, "bends the image"),
    ],
)
def test_stricter_threshold_rejects_valid_pair(known_pair, thresholds, reason):
    with pytest.raises(RegistrationError, match=reason):
        register_with_config(*known_pair[:2], RegistrationConfig(**thresholds), global_only=True)


def test_min_overlap_decides_whether_partial_overlap_is_accepted(retina):
    # The crops overlap by 140 of 400 px, or 35%.
    fixed, moving = retina[160:560, 30:430], retina[160:560, 290:690]
    strict_config = RegistrationConfig(min_overlap=0.5)
    with pytest.raises(RegistrationError, match="overlap too little to be sure"):
        register_with_config(fixed, moving, strict_config, global_only=True)
    config = replace(strict_config, min_overlap=0.25)
    result = register_with_config(fixed, moving, config, global_only=True).result
    np.testing.assert_allclose(result.transform.map_points([[70, 200]]), [[330, 200]], atol=0.5)
