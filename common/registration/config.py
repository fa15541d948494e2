"""The working resolution and the acceptance thresholds of a registration."""

from dataclasses import dataclass

from common.preprocessing.image import DEFAULT_WORKING_WIDTH


@dataclass(frozen=True, kw_only=True)
class RegistrationConfig:
    """Agreement and significance are the attributes of `AlignmentMetrics`."""

    working_width: int = DEFAULT_WORKING_WIDTH  # px across the field of view
    min_overlap: float = 0.1  # of the smaller field of view
    # In standard deviations, after one search. The best chance value follows a Gumbel distribution,
    # whose location grows with the logarithm of the number of searches.
    min_significance: float = 13
    significance_growth: float = 0.6
    # Glare or text that two images share can be significant, and gives an agreement of up to 0.11.
    min_agreement: float = 0.2
    # Where only one image is inverted, a shared artifact cannot be dark in both.
    min_opposite_polarity_agreement: float = 0.12
    # An eye almost always moves between two photographs, and artifacts on the camera do not.
    min_near_identity_agreement: float = 0.5
    # Of the clear curves. Shared marks give a transform with almost no distortion, so the limit
    # rises from the first of these fractions to the second between these two distortions.
    max_unmatched_fractions: tuple[float, float] = (0.18, 0.33)
    unmatched_limit_distortions: tuple[float, float] = (1, 1.03)
    # Shared marks have one polarity, and true pairs of one polarity show more of the same curves.
    max_same_polarity_unmatched_fraction: float = 0.245
    # Where only the strong curves agree, the limit is multiplied by this. The factor rises to 1
    # between these two significances of the faint structures, of which chance gives the first.
    unconfirmed_limit_factor: float = 0.5
    faint_significances: tuple[float, float] = (3, 5)
    max_distortion: float = 3  # the largest Jacobian determinant in the overlap over the smallest
    # The search stops at the first of these, at the second with strong support, or at the third.
    high_confidence_agreement: float = 0.8
    supported_high_confidence_agreement: float = 0.5
    high_confidence_significance: float = 20
    # Of the field's width: a single-pass field's mean distance from the global alignment.
    max_distance_from_global: float = 0.01


DEFAULT_CONFIG = RegistrationConfig()
