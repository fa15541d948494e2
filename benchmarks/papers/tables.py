"""The papers' tables in Markdown, with each published value beside the measured one."""

import numpy as np

from benchmarks.papers import published
from benchmarks.papers.runs import ABLATION_SETTINGS, ABLATIONS, SEEDS, format_ablation_name

SDRN_CATEGORIES = ("S", "A")
NEAR_THRESHOLD_PX = 8  # px at 256
MISSING_VALUE = "–"
MAP_METRICS = {"map_dice": 3, "map_mse": 4, "map_ssim": 3}  # and their decimals
TITLES = {"dice": "Dice", "vessel_accuracy": "PA, vessels", "rmse": "RMSE"}
TITLES |= {"map_dice": "Dice", "map_mse": "MSE", "map_ssim": "SSIM"}


def format_table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def get_metric_values(rows, name):
    """Return the metric `name` of every pair that wasn't refused."""
    return np.array([row[name] for row in rows if name in row])


def format_number(value, decimals=3):
    return MISSING_VALUE if value is None else f"{value:.{decimals}f}"


def format_mean(rows, name, decimals=3):
    values = get_metric_values(rows, name)
    return format_number(values.mean() if len(values) else None, decimals)


def format_mean_and_deviation(average, deviation, decimals=3):
    return f"{format_number(average, decimals)} ± {format_number(deviation, decimals)}"


def format_folding(rows):
    values = get_metric_values(rows, "folded")
    return f"{values.mean():.2%}" if len(values) else MISSING_VALUE


def format_counts(rows):
    return f"{len(rows)} pairs of {len({row['eye'] for row in rows})} eyes"


def format_before_table(rows):
    """Check the metrics against the papers. No weights are involved, so every pair is used."""
    near = [row for row in rows if row["category"] in SDRN_CATEGORIES]
    metrics = zip(
        ("dice", "vessel_accuracy", "rmse"), published.SDRN_METHODS["Before"], strict=False
    )
    checks = [("SDRN, S and A", near, name, 3, value) for name, value in metrics]
    for category, published_rows in published.FUNDUSNET_METHODS.items():
        group = [row for row in rows if row["category"] == category]
        for metric, (value, _) in zip(MAP_METRICS.items(), published_rows["Before"], strict=True):
            checks.append((f"FundusNet, {category}", group, *metric, value))
    lines = [
        [
            paper,
            format_counts(group),
            TITLES[name],
            format_mean(group, name, decimals),
            format_number(value, decimals),
        ]
        for paper, group, name, decimals, value in checks
    ]
    header = ["paper", "pairs", "metric", "measured", "published"]
    return format_table("Before registration, on every pair", header, lines)


def format_sdrn_table(results, names):
    """Format SDRN's table 2. Methods that weren't run have only their published columns."""
    header = ["method", "Dice", "PA, vessels", "PA, all", "RMSE", "median RMSE", "folded"]
    lines = []
    for name in dict.fromkeys([*names, *published.SDRN_METHODS]):
        rows = results.get_rows(name, SDRN_CATEGORIES) if name in names else []
        metrics = ("dice", "vessel_accuracy", "pixel_accuracy", "rmse")
        errors = get_metric_values(rows, "rmse")
        lines.append(
            [
                _format_label(name, rows),
                *(format_mean(rows, metric) for metric in metrics),
                format_number(np.median(errors) if len(errors) else None),
                format_folding(rows),
                *map(format_number, published.SDRN_METHODS.get(name, [None] * 3)[:3]),
            ]
        )
    title = f"SDRN's table 2: S and A, {format_counts(results.get_rows('Before', SDRN_CATEGORIES))}"
    return format_table(title, [*header, "published Dice", "published PA", "published RMSE"], lines)


def format_motion_table(results, names):
    """Split table 2 by whether a pair starts within one cell of the finest head."""
    unregistered_rows = results.get_rows("Before", SDRN_CATEGORIES)
    near = {row["pair"] for row in unregistered_rows if row["rmse"] <= NEAR_THRESHOLD_PX}
    lines = []
    for name in names:
        rows = results.get_rows(name, SDRN_CATEGORIES)
        groups = ([r for r in rows if (r["pair"] in near) == is_near] for is_near in (True, False))
        lines.append(
            [name, *(format_mean(g, metric) for g in groups for metric in ("dice", "rmse"))]
        )
    title = (
        f"By motion: {len(near)} near pairs start within {NEAR_THRESHOLD_PX} px, "
        f"and {len(unregistered_rows) - len(near)} far ones beyond"
    )
    return format_table(title, ["method", "near Dice", "near RMSE", "far Dice", "far RMSE"], lines)


def format_ablation_table(results):
    """Format table 1 and SDRN-C: the mean and sample deviation, over seeds, of each run's mean."""
    lines = []
    for name in ABLATIONS:
        runs = [results.rows[format_ablation_name(name, seed)] for seed in SEEDS]
        means = (
            [get_metric_values(rows, metric).mean() for rows in runs]
            for metric in ("dice", "vessel_accuracy", "rmse")
        )
        lines.append(
            [
                name,
                *(
                    format_mean_and_deviation(np.mean(seed_means), np.std(seed_means, ddof=1))
                    for seed_means in means
                ),
                format_folding([row for rows in runs for row in rows]),
                *map(format_number, published.SDRN_SCALES.get(name, [None] * 2)),
            ]
        )
    title = (
        f"SDRN's table 1 and SDRN-C: {format_counts(runs[0])}, {len(SEEDS)} seeds of "
        f"{ABLATION_SETTINGS['steps']:,} steps"
    )
    header = ["setting", "Dice", "PA, vessels", "RMSE", "folded", "published Dice", "published PA"]
    return format_table(title, header, lines)


def format_fundusnet_table(results, names, category):
    """Format one category of FundusNet's table 1: means and deviations over the pairs."""
    published_rows, lines = published.FUNDUSNET_METHODS[category], []
    for name in dict.fromkeys([*names, *published_rows]):
        rows = results.get_rows(name, [category]) if name in names else []
        variants = {"": _format_label(name, rows)}
        if name == "FundusNet paper":
            variants["_without_cca"] = f"{name}, without CCA"
        for suffix, label in variants.items():
            measured_values = [get_metric_values(rows, metric + suffix) for metric in MAP_METRICS]
            published_statistics = published_rows.get(label if suffix else name, [None] * 3)
            statistics = [(x.mean(), x.std()) if len(x) else None for x in measured_values] + list(
                published_statistics
            )
            cells = [
                format_mean_and_deviation(*statistic, decimals) if statistic else MISSING_VALUE
                for statistic, decimals in zip(statistics, [*MAP_METRICS.values()] * 2, strict=True)
            ]
            lines.append(
                [
                    label,
                    *cells[:3],
                    format_mean(rows, "error_px", 1),
                    format_folding(rows),
                    *cells[3:],
                ]
            )
    metrics = [TITLES[metric] for metric in MAP_METRICS]
    header = ["method", *metrics, "error, px", "folded", *(f"published {m}" for m in metrics)]
    title = (
        f"FundusNet's table 1: {category}, {format_counts(results.get_rows('Before', [category]))}"
    )
    return format_table(title, header, lines)


def _format_label(name, rows):
    refused = len(get_metric_values(rows, "refused"))
    return f"{name} ({refused} refused)" if refused else name if rows else f"{name} (not run)"
