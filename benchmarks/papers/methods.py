"""Every method in the papers' tables, and its scores under both papers' metrics.

Each method is a function `register(pair, fixed, moving)` that returns a `Transform`.
"""

import json
from functools import cache

from benchmarks.baselines.retinalysis import RetinalysisWorker
from common.analysis.evaluation import compute_pair_metrics, make_identity_transform
from common.datasets.fire import load_pair_landmarks
from common.datasets.seen_pairs import find_seen_pairs
from common.errors import RegistrationError
from common.filesystem import write_json
from common.geometry.transform import Transform
from common.preprocessing.image import load_preprocessed_image
from common.progress import create_progress_bar
from common.registration.registrar import Registrar
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

BASELINE_GRID_SHAPE = (64, 64)  # its map is smooth, and each node is sent to another process

load_cached_image = cache(load_preprocessed_image)
load_cached_landmarks = cache(load_pair_landmarks)


def register_identity(pair, fixed, moving):
    return make_identity_transform(fixed, moving)


def create_single_pass_method(method, model):
    """Return a method that calls `model` once, without alignment validation.

    `model` is a run directory, or any callable with the interface of the paper's network.
    """
    registrar = Registrar.create(method, preset="paper", model=model)
    return lambda pair, fixed, moving: registrar.predict(fixed, moving).result.transform


def create_default_method(method):
    registrar = Registrar.create(method)
    return lambda pair, fixed, moving: registrar.register(fixed, moving).result.transform


def create_retinalysis_method():
    worker = RetinalysisWorker()

    def register(pair, fixed, moving):
        return Transform.from_function(
            fixed.field_of_view,
            moving.field_of_view,
            lambda points: worker.map_to_moving(*pair.get_image_paths(), points),
            cells=BASELINE_GRID_SHAPE,
        )

    return register


def validate_unseen(run, pairs):
    leaked = [
        pair.name
        for pair, seen in zip(pairs, find_seen_pairs(pairs, run.image_fingerprints), strict=True)
        if seen
    ]
    if leaked:
        raise SystemExit(
            f"{run.directory} was trained on the eyes of test pairs {', '.join(leaked)}"
        )


def score_pair(register, pair):
    """Return a row of metrics, and the transform or None. FundusNet's metrics are `map_*`."""
    row = {"pair": pair.name, "category": pair.category, "eye": pair.eye}
    fixed, moving = map(load_cached_image, pair.get_image_paths())
    try:
        transform = register(pair, fixed, moving)
    except RegistrationError:
        return row | {"refused": True}, None
    metrics = compute_pair_metrics(SDRN, fixed, moving, transform, load_cached_landmarks(pair))
    map_metrics = FUNDUSNET.compute_metrics(fixed, moving, transform)
    return row | metrics | {f"map_{name}": value for name, value in map_metrics.items()}, transform


class ScoreStore:
    """Stores each method's rows, and its transforms of `example_pairs`, in a subdirectory."""

    def __init__(self, directory, example_pairs, *, resume):
        self.directory, self.example_pairs, self.resume = directory, example_pairs, resume
        self.rows = {}

    def add_method(self, name, create_method, pairs):
        """Score a method on `pairs`. With `resume`, reuse stored scores if there are any."""
        scores_path = self._get_method_directory(name) / "scores.json"
        if not (self.resume and scores_path.exists()):
            scores_path.parent.mkdir(parents=True, exist_ok=True)
            for stale_path in scores_path.parent.iterdir():
                stale_path.unlink()
            register, rows = create_method(), []
            for pair in create_progress_bar(pairs, name, unit="pair"):
                row, transform = score_pair(register, pair)
                rows.append(row)
                if transform and pair in self.example_pairs:
                    transform.save(scores_path.with_name(f"{pair.name}.npz"))
            write_json(scores_path, rows)
        self.rows[name] = json.loads(scores_path.read_text())

    def get_rows(self, name, categories):
        return [row for row in self.rows[name] if row["category"] in categories]

    def load_transform(self, name, pair):
        path = self._get_method_directory(name) / f"{pair.name}.npz"
        return Transform.load(path) if path.exists() else None

    def _get_method_directory(self, name):
        return self.directory / name.lower().replace(",", "").replace(" ", "-")
