"""Copy a training run into its package, as the weights that `load_pretrained` opens.

Usage: python -m benchmarks.weights.ship RUN

A `paper` run is stored in float16. A `default` run is copied unchanged, with its LiteRT model, so
that `register` never needs TensorFlow.
"""

import io
import json
import shutil
import zipfile
from pathlib import Path

import click
import h5py
import numpy as np

from common.filesystem import atomic_output_directory
from common.models.litert_cache import load_litert_model
from common.models.run_directory import MODEL_FILENAME, RECORD_FILENAME, Run
from fundusnet.method import FUNDUSNET
from sdrn.method import SDRN

METHODS = {method.package: method for method in (SDRN, FUNDUSNET)}
ARCHIVED_WEIGHTS = "model.weights.h5"
LITERT_PATTERN = "model-*.tflite"


def package_run(run, output_directory):
    """Write the distributed files of `run` to `output_directory`, replacing any earlier run."""
    with atomic_output_directory(
        output_directory, replaces=[path.name for path in output_directory.glob(LITERT_PATTERN)]
    ) as temporary_path:
        shutil.copyfile(run.directory / RECORD_FILENAME, temporary_path / RECORD_FILENAME)
        if run.preset == "paper":
            convert_to_float16(run.weights_path, temporary_path / MODEL_FILENAME)
        else:
            shutil.copyfile(run.weights_path, temporary_path / MODEL_FILENAME)
            load_litert_model(run)
            for path in run.directory.glob(LITERT_PATTERN):
                shutil.copyfile(path, temporary_path / path.name)


def convert_to_float16(source, target):
    """Copy a `.keras` file with its kernels in float16. The network still computes in float32.

    Vectors stay in float32: they are small, and a small variance would lose precision.
    """
    content = io.BytesIO()
    with (
        zipfile.ZipFile(source) as source_archive,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as target_archive,
    ):
        with (
            h5py.File(io.BytesIO(source_archive.read(ARCHIVED_WEIGHTS))) as source_weights,
            h5py.File(content, "w") as target_weights,
        ):

            def copy_item(name, item):
                if isinstance(item, h5py.Group):
                    target_weights.require_group(name).attrs.update(item.attrs)
                else:
                    target_weights[name] = (
                        item[()].astype(np.float16) if item.ndim > 1 else item[()]
                    )

            source_weights.visititems(copy_item)
        for name in source_archive.namelist():
            target_archive.writestr(
                name, content.getvalue() if name == ARCHIVED_WEIGHTS else source_archive.read(name)
            )


@click.command(help=__doc__)
@click.argument("run_directory", metavar="RUN", type=click.Path(exists=True, path_type=Path))
def main(run_directory):
    method = METHODS[json.loads((run_directory / RECORD_FILENAME).read_text())["package"]]
    run = Run.open(method, run_directory)
    output_directory = method.weights_directory / run.preset
    package_run(run, output_directory)
    for path in sorted(output_directory.iterdir()):
        click.echo(f"{path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
