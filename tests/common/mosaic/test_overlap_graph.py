from itertools import product

import pytest

from benchmarks.accuracy.synthetic_views import synthesize_view
from common.errors import RegistrationError
from common.mosaic.overlap_graph import build_overlap_graph
from common.preprocessing.image import load_preprocessed_image


@pytest.fixture(scope="module")
def square_views(retina):
    """Four views that overlap their neighbors but not diagonally, with their true transforms."""
    offsets = product((-0.12, 0.12), repeat=2)
    samples = [
        synthesize_view(retina, offset, 0.4, 256, seed) for seed, offset in enumerate(offsets)
    ]
    return {load_preprocessed_image(image): truth for image, truth in samples}


def make_fake_register(square_views, allowed_pairs):
    views = list(square_views)

    def register(fixed, moving):
        if {views.index(fixed), views.index(moving)} not in allowed_pairs:
            raise RegistrationError("no match")
        return square_views[moving].then(square_views[fixed].inverse())

    return register


def test_overlap_graph_closes_loop(square_views):
    ring = [{0, 1}, {0, 2}, {1, 3}, {2, 3}]
    graph = build_overlap_graph(list(square_views), make_fake_register(square_views, ring))
    assert sorted(sorted(edge.views) for edge in graph.edges) == list(map(sorted, ring))
    assert not graph.left_out


def test_overlap_graph_excludes_separate_component(square_views):
    graph = build_overlap_graph(
        list(square_views), make_fake_register(square_views, [{0, 1}, {2, 3}])
    )
    assert graph.members == [0, 1]
    assert list(graph.left_out) == [2, 3]
    assert "separate group of 2" in graph.left_out[2]
