"""The SDRN paper's three classical baselines, with the interface of its network.

Each takes two 256-px grayscale images and returns a field. `python -m benchmarks.reproduce FIRE
--only tuning` scores the `CANDIDATES` on training eyes.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from common.preprocessing.contrast import normalize_local_contrast
from common.preprocessing.field_of_view import detect_field_of_view
from common.preprocessing.morphology import erode_mask
from sdrn.presets import PAPER_BORDER_WIDTH_PX

DOWNSAMPLE_FACTORS = (8, 4, 2, 1)  # the coarsest level reduces 24 px of motion to 3 px
DEMONS_ITERATIONS = 100  # at each level
SPLINE_ITERATIONS = 20
SHIFT_RADIUS, SHIFT_STEP = 30, 3  # px: gradient descent alone fails at a shift of 20 px
ELASTIX_ITERATIONS = 100


def register_demons(fixed, moving, sigma):
    """Run symmetric-forces Demons from coarse to fine. `sigma`, in px, smooths the field."""
    images = [sitk.GetImageFromArray(image) for image in (fixed, moving)]
    solver = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    solver.SetNumberOfIterations(DEMONS_ITERATIONS)
    solver.SetStandardDeviations(sigma)
    field = sitk.Image(images[0].GetSize(), sitk.sitkVectorFloat64)
    for factor in DOWNSAMPLE_FACTORS:
        fixed_image, moving_image = (
            sitk.BinShrink(_smooth_image(image, factor), [factor] * 2) for image in images
        )
        initial_field = sitk.Resample(field, fixed_image, useNearestNeighborExtrapolator=True)
        field = solver.Execute(fixed_image, moving_image, initial_field)
    return sitk.GetArrayFromImage(field)


def register_bsplines(fixed, moving, cell_count):
    """Fit a shift, then a mesh of `cell_count` cells a side, both by maximizing correlation."""
    fixed_image, moving_image = (sitk.GetImageFromArray(image) for image in (fixed, moving))
    shift, spline = (
        sitk.TranslationTransform(2),
        sitk.BSplineTransformInitializer(fixed_image, [cell_count] * 2),
    )

    method = _create_correlation_method(DOWNSAMPLE_FACTORS[1:2], shift)
    method.SetOptimizerAsExhaustive([SHIFT_RADIUS // SHIFT_STEP] * 2, SHIFT_STEP)
    method.Execute(fixed_image, moving_image)

    method = _create_correlation_method(DOWNSAMPLE_FACTORS[1:], spline)
    method.SetMovingInitialTransform(shift)
    method.SetOptimizerAsLBFGSB(1e-8, SPLINE_ITERATIONS)
    method.Execute(fixed_image, moving_image)
    composite = sitk.CompositeTransform([shift, spline])
    field = sitk.TransformToDisplacementField(
        composite, sitk.sitkVectorFloat64, fixed_image.GetSize()
    )
    return sitk.GetArrayFromImage(field)


def register_elastix(fixed, moving, spacing):
    """Run Elastix's default rigid and B-spline stages on correlation. `spacing` is in px."""
    import itk  # from the `benchmarks` extra

    parameters = itk.ParameterObject.New()
    for stage in ("rigid", "bspline"):
        settings = parameters.GetDefaultParameterMap(stage, len(DOWNSAMPLE_FACTORS), float(spacing))
        settings["Metric"] = ["AdvancedNormalizedCorrelation", *settings["Metric"][1:]]
        settings["MaximumNumberOfIterations"] = [str(ELASTIX_ITERATIONS)]
        settings["WriteResultImage"] = ["false"]
        parameters.AddParameterMap(settings)
    fixed_image, moving_image = (itk.image_from_array(image) for image in (fixed, moving))
    method = itk.ElastixRegistrationMethod.New(
        fixed_image, moving_image, parameter_object=parameters
    )
    method.SetLogToConsole(False)
    method.Update()
    field = itk.transform_to_displacement_field_filter(
        method.GetCombinationTransform(), reference_image=fixed_image, use_reference_image=True
    )
    return itk.array_from_image(field)


@dataclass(frozen=True)
class ClassicalBaseline:
    """A solver with its settings.

    `regularization` is the solver's one tuned parameter. `normalize_contrast` removes uneven
    illumination first.
    """

    solve: Callable
    regularization: float
    normalize_contrast: bool = True

    def __call__(self, inputs):
        fixed, moving = (self._preprocess(inputs[side][0]) for side in ("fixed", "moving"))
        return {"field": self.solve(fixed, moving, self.regularization)[None]}

    def __str__(self):
        return (
            f"{'local contrast' if self.normalize_contrast else 'greyscale'}, {self.regularization}"
        )

    def _preprocess(self, image):
        if not self.normalize_contrast:
            return image[..., 0]
        mask = erode_mask(detect_field_of_view(image).make_mask(), PAPER_BORDER_WIDTH_PX).astype(
            np.float32
        )
        return normalize_local_contrast(image[..., 0], mask)


# Each method uses the candidate with the best Dice among those that never fold.
TUNED_BASELINES = {
    "SimpleITK Demons": ClassicalBaseline(register_demons, 3),
    "SimpleITK B-splines": ClassicalBaseline(register_bsplines, 2),
    "Elastix": ClassicalBaseline(register_elastix, 64),
}
REGULARIZATION_VALUES = {
    register_demons: (1.5, 3, 6),
    register_bsplines: (2, 4, 8),
    register_elastix: (16, 32, 64),
}
CANDIDATES = {
    name: [
        replace(baseline, regularization=regularization, normalize_contrast=normalize_contrast)
        for normalize_contrast, regularization in itertools.product(
            (True, False), REGULARIZATION_VALUES[baseline.solve]
        )
        if normalize_contrast or regularization == REGULARIZATION_VALUES[baseline.solve][1]
    ]
    for name, baseline in TUNED_BASELINES.items()
}


def _smooth_image(image, factor):
    return sitk.SmoothingRecursiveGaussian(image, factor / 2) if factor > 1 else image


def _create_correlation_method(factors, transform):
    """Return a registration method that fits `transform` in place."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel(
        [min(1, factor**2 / 4) for factor in factors], seed=1
    )
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel(factors)
    method.SetSmoothingSigmasPerLevel([factor // 2 for factor in factors])
    method.SetInitialTransform(transform, inPlace=True)
    return method
