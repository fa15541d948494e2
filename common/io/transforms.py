"""Loading a transform argument that is either a `Transform` or a path."""

from common.geometry.transform import Transform
from common.log import logger
from common.types import PathLike


def load_transform(transform: Transform | PathLike, inverse: bool) -> Transform:
    loaded = transform if isinstance(transform, Transform) else Transform.load(transform)
    if not loaded.verified:
        logger.warning("The transform is unverified: it was fitted to landmarks alone.")
    return loaded.inverse() if inverse else loaded
