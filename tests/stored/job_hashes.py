"""The hashes of absolute paths and `stat` values in a job directory of format 1.

They differ for every copy of the input files, so the archive holds placeholders instead. This
module computes what commit 2280709 writes for a given copy. `generate.py` checks it against the
files that the commit wrote. It describes a released format, and must not follow the source.
"""

import hashlib
import json

# A job's input arguments and its rows: `{row directory: (fixed file, moving file)}`.
JOBS = {
    "batch": (
        ["pairs.csv"],
        {
            "matched": ("fixed.png", "moving.png"),
            "mirrored": ("fixed.png", "mirrored.png"),
            "missing": ("fixed.png", "missing.png"),
        },
    ),
    "series-table": (
        ["visits.csv"],
        {"left/fixed": ("fixed.png", "fixed.png"), "left/moving": ("fixed.png", "moving.png")},
    ),
    "series-list": (
        ["fixed.png", "moving.png"],
        {"fixed": ("fixed.png", "fixed.png"), "moving": ("fixed.png", "moving.png")},
    ),
}


def compute_hash(*values):
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:24]


def compute_file_signature(path):
    status = path.stat()
    return compute_hash(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def compute_job_hashes(job_name, input_directory, model_hash):
    """Return `{placeholder: hash}`. `model_hash` covers the version, package, preset and run."""
    arguments, rows = JOBS[job_name]
    hashes = {"<source>": compute_hash((input_directory / arguments[0]).resolve())}
    result_keys = []
    for row_name, file_names in rows.items():
        paths = [input_directory / name for name in file_names]
        hashes[f"<paths of {row_name}>"] = compute_hash(*(path.resolve() for path in paths))
        if all(path.exists() for path in paths):  # The result of an error row has no key.
            signatures = [compute_file_signature(path) for path in paths]
            result_keys.append(compute_hash(model_hash, signatures, ""))
            hashes[f"<key of {row_name}>"] = result_keys[-1]
    if job_name.startswith("series"):
        hashes["<key of the eye>"] = compute_hash(result_keys, [pair[1] for pair in rows.values()])
    return hashes


def replace_json_strings(job_directory, replacements):
    """Apply `{old: new}` to the JSON files under `job_directory`. Every `old` must occur."""
    unused = set(replacements)
    for path in job_directory.rglob("*.json"):
        text = path.read_text(encoding="utf-8")
        for old, new in replacements.items():
            if old in text:
                unused.discard(old)
                text = text.replace(old, new)
        path.write_text(text, encoding="utf-8")
    assert not unused, f"{job_directory} lacks {unused}"
