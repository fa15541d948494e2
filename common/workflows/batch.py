"""`batch`: every pair of a table."""

from common.datasets.pairs import read_pairs
from common.filesystem import validate_path
from common.jobs.batch_job import BatchJob
from common.jobs.manifest import JobManifest
from common.jobs.pair_task import create_pair_tasks
from common.jobs.summary import SummaryRow
from common.locking import lock_output
from common.models.method import Method
from common.registration.registrar import Model
from common.types import PathLike, Row


@lock_output
def batch(
    method: Method,
    pairs: PathLike,
    output: PathLike,
    *,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    no_images: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> list[Row]:
    """Register every pair of a table, in parallel.

    A repeated call registers only the rows that are missing or have changed.

    Args:
        pairs: A table with the columns `fixed` and `moving`, and optionally `pair`, or FIRE's
            directory.
        output: The directory for `results.csv`, `report.html` and a subdirectory for each pair.
        preset: `"default"` or `"paper"`. None selects the preset of `model`, or else `"default"`.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Return the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece, so that change inside it stays measurable.
            False lets the network's field deform it.
        no_images: Write only transforms and metrics.
        workers: The number of worker processes. None starts one for each core.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        overwrite: Register every row again, and take over another job's directory.

    Returns:
        The rows of `results.csv`. A failed pair has its `status` and `reason` there.

    Raises:
        InputError: The table, an option or the output directory cannot be used. A failed row raises
            nothing.
    """
    table = validate_path(pairs, "the table of pairs").absolute()
    listed_pairs = read_pairs(table)
    job = BatchJob.create(
        method, table, output, preset, model, global_only, preserve_disc, no_images, overwrite
    )
    manifest = JobManifest(job.output_directory, table, overwrite=overwrite)
    tasks = create_pair_tasks(job, manifest, listed_pairs)
    records = job.run(manifest, tasks, workers, scheduler)
    rows = [
        SummaryRow({"pair": task.pair.name}, task.pair.cells, task.entry, task.pair.table_line)
        for task in tasks
    ]
    return job.write_summary("batch", rows, records)
