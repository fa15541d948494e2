"""`series`: every visit of an eye in the frame of its reference image."""

from collections.abc import Sequence

from common.datasets.visits import read_visits
from common.jobs.batch_job import BatchJob
from common.jobs.series_job import SeriesJob
from common.locking import lock_output
from common.models.method import Method
from common.registration.registrar import Model
from common.types import PathLike, Row


@lock_output
def series(
    method: Method,
    images: PathLike | Sequence[PathLike],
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
    """Register every visit of an eye to its reference image.

    The reference is the one that an earlier call used, else the one marked `yes` in a `reference`
    column, else the earliest usable visit. A repeated call registers only the visits that are
    missing or have changed. A refused visit that matches the patient's other eye is reported as
    probably mislabelled.

    Args:
        images: The image files of one eye in order, or one table with the columns `eye`, `image`
            and `date`. `patient` and `laterality` may replace `eye`, and `reference` is optional.
        output: The directory for `results.csv`, `report.html` and a subdirectory for each visit.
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
        The rows of `results.csv`. A failed visit has its `status` and `reason` there.

    Raises:
        InputError: The table, an option or the output directory cannot be used. A failed row raises
            nothing.
    """
    source, eyes = read_visits(images)
    job = BatchJob.create(
        method, source, output, preset, model, global_only, preserve_disc, no_images, overwrite
    )
    series_job = SeriesJob.create(job, eyes)
    return series_job.write_summary("series", series_job.run(workers, scheduler))
