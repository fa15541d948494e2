"""Assembling preprocessed views into a mosaic."""

import zlib
from collections.abc import Mapping
from typing import Any

from common.geometry.transform import Transform
from common.mosaic.bundle_adjustment import adjust_views, compute_mean_residuals
from common.mosaic.compositing import blend_views
from common.mosaic.frame import compute_mosaic_transforms
from common.mosaic.overlap_graph import ModalityError, build_overlap_graph
from common.mosaic.result import MosaicResult
from common.preprocessing.image import PreprocessedImage
from common.progress import create_progress_bar
from common.registration.modality import describe_modality_mismatch
from common.registration.registrar import Registrar


def _get_sort_key(view: PreprocessedImage) -> tuple[float, int]:
    """Order views by content, so that the mosaic does not depend on the input order.

    Of two views, the one with the higher resolution comes first and becomes the central view.
    """
    return view.scale, zlib.crc32(view.green.tobytes())


def assemble_mosaic(
    views_by_name: Mapping[str, PreprocessedImage], registrar: Registrar
) -> MosaicResult:
    """Register, adjust and blend the largest connected component of the views."""
    names = sorted(views_by_name, key=lambda name: _get_sort_key(views_by_name[name]))
    views = [views_by_name[name] for name in names]
    with create_progress_bar(None, "registering", unit=" pairs") as progress_bar:

        def register(fixed: PreprocessedImage, moving: PreprocessedImage) -> Transform:
            progress_bar.update()
            pair = registrar.register(fixed, moving)
            if mismatch := describe_modality_mismatch(pair):
                raise ModalityError(mismatch)
            return pair.result.transform

        graph = build_overlap_graph(views, register)
    shapes = {index: views[index].working_field_of_view.shape for index in graph.members}
    meshes = adjust_views(shapes, graph.edges, graph.central)
    transforms = compute_mosaic_transforms(views, meshes, graph.central)
    order = sorted(graph.members, key=lambda index: index != graph.central)
    image = blend_views([views[index] for index in order], [transforms[index] for index in order])

    def key_by_name(values: Mapping[int, Any]) -> dict[str, Any]:
        return {
            name: values[index] for name in views_by_name if (index := names.index(name)) in values
        }

    scale = views[graph.central].scale
    mean_residuals = {
        index: round(residual / scale, 2)
        for index, residual in compute_mean_residuals(meshes, graph.edges).items()
    }
    return MosaicResult(
        image,
        names[graph.central],
        key_by_name(transforms),
        key_by_name(graph.left_out),
        key_by_name(mean_residuals),
    )
