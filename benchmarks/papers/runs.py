"""The training runs behind the tables: both `paper` presets, and SDRN's ablations."""

from benchmarks.weights.ship import package_run
from common.models.run_directory import Run
from common.workflows.train import train
from sdrn.method import SDRN

# Each training stage has a FIRE table, an extra data source, and overrides of the preset that let
# one core train it within an hour. It starts from the weights of the previous stage.
HALF_WIDTH_SETTINGS = {"widths": (32, 64, 128), "batch_size": 2}
TRAINING_STAGES = {
    "sdrn": [("fire-sa.csv", "idrid", {"crop": 128})],
    "fundusnet": [
        (
            "fire-s.csv",
            "ridb.csv",
            {**HALF_WIDTH_SETTINGS, "crop": 96, "learning_rate": 3e-4, "steps": 16000},
        ),
        (
            "fire-s.csv",
            "unrelated.csv",
            {**HALF_WIDTH_SETTINGS, "crop": 128, "learning_rate": 2e-4, "steps": 6000},
        ),
    ],
}
ABLATION_SETTINGS = {"widths": (16, 32, 64, 64, 64), "crop": 128, "steps": 1500}
ABLATIONS = {
    "1 scale": {"scales": 1},
    "2 scales": {"scales": 2},
    "3 scales": {},
    "SDRN-C": {"structure": False},
    "No context layers": {"context_layers": 0},
    "No normalization": {"normalize": False},
}
SEEDS = (0, 1, 2)


def format_ablation_name(name, seed):
    return f"{name}, seed {seed}"


def train_ablation(name, seed, table, runs_directory, *, resume):
    run_directory = runs_directory / f"{name.lower().replace(' ', '-')}-seed-{seed}"
    return _train_run(
        SDRN, [table], run_directory, resume, seed=seed, **ABLATION_SETTINGS, **ABLATIONS[name]
    )


def train_paper_preset(method, table_directory, data_directory, runs_directory, *, resume):
    """Return the run as it is distributed, in float16. Without `data_directory`, use FIRE only."""
    run = None
    for stage, (fire_table, extra_source, settings) in enumerate(
        TRAINING_STAGES[method.package], 1
    ):
        sources = [table_directory / fire_table]
        if data_directory:
            sources.append(
                (table_directory if extra_source.endswith(".csv") else data_directory)
                / extra_source
            )
        run_directory = runs_directory / f"{method.package}-{stage}"
        run = _train_run(
            method, sources, run_directory, resume, init=run and run.directory, **settings
        )
    package_run(run, runs_directory / f"{method.package}-float16")
    return Run.open(method, runs_directory / f"{method.package}-float16")


def _train_run(method, sources, run_directory, resume, **settings):
    train(
        method,
        sources,
        run_directory,
        preset="paper",
        resume=resume,
        overwrite=not resume,
        **settings,
    )
    return Run.open(method, run_directory)
