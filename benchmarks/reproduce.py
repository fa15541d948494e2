"""Reproduce both papers' tables and figures, on the eyes of FIRE that no weights have seen.

FIRE is the data set's directory, or a table of its pairs. The tables are printed, and written with
the figures to the output directory. The ablations run last: their weights aren't distributed, so
they are trained each time.
"""

import sys
from functools import cache, partial
from pathlib import Path

import click

if not __package__:  # run as a script
    sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmarks.baselines import classical
from benchmarks.papers import figures, methods, runs, tables
from benchmarks.papers.speed import measure_speed
from benchmarks.papers.tables import SDRN_CATEGORIES
from benchmarks.weights.training_tables import (
    split_fire_pairs,
    write_extra_tables,
    write_fire_tables,
)
from common.cli.console import configure_console
from common.datasets.pairs import read_pairs
from common.errors import InputError
from common.models.run_directory import Run
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

PARTS = ("before", "methods", "speed", "tuning", "ablations")
TUNING_PAIRS_PER_EYE = 2
PATH = click.Path(exists=True, path_type=Path)


def run_before_part(pairs):
    return tables.format_before_table(
        [methods.score_pair(methods.register_identity, p)[0] for p in pairs]
    )


def run_methods_part(results, get_paper_run, test_pairs, output_directory, *, use_baseline):
    factories = {"Before": lambda: methods.register_identity}
    for name, network in classical.TUNED_BASELINES.items():
        factories[name] = partial(methods.create_single_pass_method, SDRN, network)
    if use_baseline:
        factories["retinalysis"] = methods.create_retinalysis_method
    for title, method in (("SDRN", SDRN), ("FundusNet", FUNDUSNET)):
        for run in (get_paper_run(method), Run.open_pretrained(method, "default")):
            methods.validate_unseen(run, test_pairs)
        factories[f"{title} paper"] = partial(
            methods.create_single_pass_method, method, get_paper_run(method).directory
        )
        factories[f"{title} default"] = partial(methods.create_default_method, method)
    for name, factory in factories.items():
        results.add_method(name, factory, test_pairs)

    names = list(results.rows)
    large_overlap_pairs = [
        pair for pair in results.example_pairs if pair.category in SDRN_CATEGORIES
    ]
    rows = {name: results.get_rows(name, SDRN_CATEGORIES) for name in names}
    figures.plot_pair_metrics(output_directory / "pairs-by-method.png", rows)
    for filename, render, pairs in (
        ("grids.png", figures.render_deformed_grid, large_overlap_pairs),
        ("checkerboards.png", figures.render_checkerboard, large_overlap_pairs),
        ("overlays-sdrn.png", figures.render_line_overlay, large_overlap_pairs),
        ("overlays-fundusnet.png", figures.render_wavelet_overlay, results.example_pairs),
    ):
        figures.write_montage(output_directory / filename, render, results, names, pairs)
    by_category = (
        tables.format_fundusnet_table(results, names, p.category) for p in results.example_pairs
    )
    sdrn_tables = (
        table(results, names) for table in (tables.format_sdrn_table, tables.format_motion_table)
    )
    return "\n".join([*sdrn_tables, *by_category])


def run_ablations_part(results, table, pairs, output_directory):
    def train_ablation_method(name, seed):
        run = runs.train_ablation(
            name, seed, table, output_directory / "runs", resume=results.resume
        )
        methods.validate_unseen(run, pairs)
        return methods.create_single_pass_method(SDRN, run.load_model())

    for seed in runs.SEEDS:
        for name in runs.ABLATIONS:
            results.add_method(
                runs.format_ablation_name(name, seed),
                partial(train_ablation_method, name, seed),
                pairs,
            )
    names = [runs.format_ablation_name(name, runs.SEEDS[0]) for name in runs.ABLATIONS]
    figures.plot_pair_metrics(
        output_directory / "pairs-by-ablation.png", {n: results.rows[n] for n in names}
    )
    example_pairs = [pair for pair in results.example_pairs if pair in pairs]
    figures.write_montage(
        output_directory / "grids-ablation.png",
        figures.render_deformed_grid,
        results,
        names,
        example_pairs,
    )
    return tables.format_ablation_table(results)


def run_tuning_part(training_pairs):
    """Score each setting of the classical baselines on a few pairs of every training eye."""
    eyes = dict.fromkeys(pair.eye for pair in training_pairs)
    pairs = [
        p for e in eyes for p in [q for q in training_pairs if q.eye == e][:TUNING_PAIRS_PER_EYE]
    ]
    lines = []
    for name, candidates in classical.CANDIDATES.items():
        for network in candidates:
            register = methods.create_single_pass_method(SDRN, network)
            rows = [methods.score_pair(register, pair)[0] for pair in pairs]
            means = [tables.format_mean(rows, metric) for metric in ("dice", "rmse")]
            used = "yes" * (network == classical.TUNED_BASELINES[name])
            lines.append([name, str(network), *means, tables.format_folding(rows), used])
    header = ["method", "input, stiffness", "Dice", "RMSE", "folded", "used"]
    return tables.format_table(f"Tuning: {tables.format_counts(rows)}", header, lines)


@click.command(help=__doc__)
@click.argument("fire", type=PATH)
@click.option(
    "-o", "--output", "output_directory", type=Path, default="runs/reproduction", show_default=True
)
@click.option("--only", type=click.Choice(PARTS), multiple=True, help="Run only these parts.")
@click.option("--train", is_flag=True, help="Train both paper presets again, and score those.")
@click.option(
    "--data", "data_directory", type=PATH, help="A directory with idrid/ and ridb/ for --train."
)
@click.option("--peer/--no-peer", default=True, help="Install and run retinalysis-registration.")
@click.option("--resume", is_flag=True, help="Keep the runs and scores that the output holds.")
def main(fire, output_directory, only, train, data_directory, peer, resume):
    pairs = read_pairs(fire)
    training_pairs, test_pairs = split_fire_pairs(pairs)
    large_overlap_pairs = [pair for pair in test_pairs if pair.category in SDRN_CATEGORIES]
    if not (training_pairs and large_overlap_pairs):
        raise InputError(f"{fire}: expected FIRE's pairs, under their own names and categories")
    click.echo(f"{len(training_pairs)} training pairs, {len(test_pairs)} test pairs", err=True)
    write_fire_tables(table_directory := output_directory / "tables", training_pairs)
    if data_directory:
        write_extra_tables(table_directory, data_directory)

    @cache
    def get_paper_run(method):
        if train:
            return runs.train_paper_preset(
                method, table_directory, data_directory, output_directory / "runs", resume=resume
            )
        return Run.open_pretrained(method, "paper")

    # The figures show the first test pair of each category, regardless of its result.
    example_pairs = [
        p for category in "ASP" for p in [q for q in test_pairs if q.category == category][:1]
    ]
    results = methods.ScoreStore(output_directory / "scores", example_pairs, resume=resume)
    parts = {
        "before": partial(run_before_part, pairs),
        "methods": partial(
            run_methods_part,
            results,
            get_paper_run,
            test_pairs,
            output_directory,
            use_baseline=peer,
        ),
        "speed": lambda: measure_speed(get_paper_run(SDRN), large_overlap_pairs),
        "tuning": partial(run_tuning_part, training_pairs),
        "ablations": partial(
            run_ablations_part,
            results,
            table_directory / "fire-sa.csv",
            large_overlap_pairs,
            output_directory,
        ),
    }
    for name in PARTS:
        if name in (only or PARTS):
            text = parts[name]()
            (output_directory / f"{name}.md").write_text(text, encoding="utf-8")
            click.echo(text)


if __name__ == "__main__":
    try:
        with configure_console():
            main()
    except InputError as error:
        sys.exit(f"Error: {error}")
