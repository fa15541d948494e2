"""`measure`: a series, then the areas and the growth of the lesions in its masks."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

from common.datasets.mask_columns import read_mask_paths
from common.datasets.visits import read_visits
from common.errors import InputError
from common.filesystem import validate_path
from common.io.input_frame import FrameName
from common.io.review import REVIEW_FILENAME
from common.jobs.batch_job import BatchJob
from common.jobs.series_job import SeriesJob
from common.jobs.task import Records
from common.jobs.verdicts import Review, bind_review, read_job_review
from common.locking import lock_output
from common.log import logger
from common.models.method import Method
from common.registration.registrar import Model
from common.types import PathLike, Row


@dataclass(frozen=True)
class StudyResult:
    """The tables that `measure` wrote. A row is a dictionary, with None for an empty number.

    Attributes:
        areas: The rows of `areas.csv`.
        growth: The rows of `growth.csv`.
        results: The rows of `results.csv`, whose `measurement` says what became of each mask.
    """

    areas: list[Row]
    growth: list[Row]
    results: list[Row]


@lock_output
def measure(
    method: Method,
    visits: PathLike,
    output: PathLike,
    *,
    review: PathLike | None = None,
    frame: FrameName | None = None,
    rescale: bool = False,
    preset: str | None = None,
    model: Model = None,
    global_only: bool = False,
    preserve_disc: bool = True,
    no_images: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> StudyResult:
    """Run or resume a series, and measure the lesions in each visit's mask.

    Area is taken on the whole mask, in the reference's scale, through the global transform. Lesions
    are matched between dates through the full transform.

    Args:
        visits: The table of `series`, with a `mask` column of label maps, GeoJSON or LabelMe files.
            An optional `mm_per_px` column overrides the reference file's calibration.
        output: The directory for what `series` writes, `areas.csv`, `growth.csv` and the pictures.
        review: A table with the columns `folder` and `verdict`. Rejected visits are left out, and
            so are unverified ones that are not accepted. An acceptance does not carry over to a
            result that replaces the one it judged.
        frame: `"displayed"` or `"stored"`: which way up the masks of EXIF-rotated images are.
            None requires that a mask's size shows it.
        rescale: Accept a mask that has its image's frame at another resolution.
        preset: `"default"`, or None. The `paper` preset has no global transform, and is refused.
        model: A run directory, a `.keras` file, a `keras.Model`, or a function called like one.
            None selects the pretrained weights.
        global_only: Match lesions through the global alignment, without the network's refinement.
        preserve_disc: Move the optic disc as one piece. False lets the network's field deform it.
        no_images: Write only transforms, metrics and tables.
        workers: The number of worker processes. None starts one for each core.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        overwrite: Register every row again, and take over another job's directory.

    Returns:
        The rows of `areas.csv`, `growth.csv` and `results.csv`.

    Raises:
        InputError: A table, an option or the output directory cannot be used. A failed row or mask
            raises nothing.
    """
    from common.jobs.study import Study  # It loads Shapely, which `--help` must not.

    table_path = validate_path(visits, "visits").absolute()
    review_path = None if review is None else validate_path(review, "review")
    mask_paths = read_mask_paths(table_path)
    source, eyes = read_visits(table_path)
    job = BatchJob.create(
        method, source, output, preset, model, global_only, preserve_disc, no_images, overwrite
    )
    if not job.registrar.preset.pipeline.aligns_globally:
        raise InputError(
            f"the {job.registrar.preset.name} preset has no global transform to measure through; "
            "use the default preset"
        )
    series_job = SeriesJob.create(replace(job, needs_global_fit=True), eyes)
    verdicts = Review()
    if review_path:
        verdicts = read_job_review(review_path, series_job.manifest)
    elif (job.output_directory / REVIEW_FILENAME).exists():
        logger.warning(f"{REVIEW_FILENAME} in the output is not applied without --review")
    study = Study(job, series_job.tasks, mask_paths, verdicts, frame, rescale)
    study.validate_outputs(review_path)

    def measure_eyes(executor: Executor, records: Records) -> None:
        bind_review(verdicts, records, series_job.manifest)
        study.measure_eyes(executor, records)

    records = series_job.run(workers, scheduler, measure_eyes)
    return StudyResult(
        [row._asdict() for row in study.areas],
        [row._asdict() for row in study.growth],
        series_job.write_summary("measure", records, study.pictures),
    )
