"""The task that registers one row of `batch`."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.datasets.pairs import Pair
from common.io.landmarks import load_landmarks
from common.jobs.batch_job import BatchJob
from common.jobs.directory_names import Claim, Owner
from common.jobs.executors import WorkerCrashError
from common.jobs.input_file import InputFile, compute_hash, compute_paths_hash, get_landmarks_input
from common.jobs.manifest import JobManifest
from common.jobs.result_cache import ResultCacheEntry
from common.jobs.task import Records
from common.preprocessing.image import PreprocessedImage
from common.progress import create_progress_bar
from common.registration.result import RegisteredPair
from common.report.html_report import FIXED_PREVIEW_FILENAME
from common.report.preview import render_preview
from common.types import Array


@dataclass(frozen=True)
class PairTask:
    """The registration of one pair. It implements `Task`."""

    job: BatchJob
    pair: Pair
    entry: ResultCacheEntry
    output_paths = ()

    @property
    def entries(self) -> list[ResultCacheEntry]:
        return [self.entry]

    def load_records(self) -> Records | None:
        record = self.entry.load_record()
        return {self.entry.directory: record} if record else None

    def __call__(self) -> Records:
        registrar = self.job.create_worker_registrar()
        images: dict[str, PreprocessedImage] = {}
        try:
            self.entry.compute_input_hashes()
            landmarks = load_landmarks(self.pair.landmarks) if self.pair.landmarks else None
            images["fixed"], images["moving"] = registrar.load_pair(*self.pair.get_image_paths())
            pair = registrar.register(images["fixed"], images["moving"], landmarks)
            record = self.entry.write_result(pair, registrar.method, _render_images)
        except Exception as error:  # Any exception fails only this row.
            record = self.entry.write_failure(
                error, lambda: {role: image.source.pixels for role, image in images.items()}
            )
        return {self.entry.directory: record}

    def create_retry_task(self, error: WorkerCrashError) -> None:
        """Return None, since the pair on which the worker crashed is the whole task."""


def create_pair_tasks(
    job: BatchJob, manifest: JobManifest, pairs: Sequence[Pair]
) -> list[PairTask]:
    """Return a task for each pair, in the directory that `manifest` assigns to it."""
    claims = [
        Claim(
            Owner(
                compute_hash(pair.name) if pair.is_named else "",
                compute_paths_hash(pair.fixed, pair.moving),
            ),
            pair.name,
            manifest.find_format_1_directories(pair.fixed, pair.moving),
        )
        for pair in create_progress_bar(pairs, "listing rows")
    ]
    manifest.identify_job(claims)
    tasks = []
    for pair, name in zip(pairs, manifest.assign_directories("", claims), strict=True):
        inputs = {
            "fixed": InputFile(pair.fixed, pair.cells["fixed"]),
            "moving": InputFile(pair.moving, pair.cells["moving"]),
            **get_landmarks_input(pair.landmarks, pair.cells),
        }
        tasks.append(PairTask(job, pair, job.create_entry(name, inputs)))
    return tasks


def _render_images(pair: RegisteredPair) -> dict[str, Array]:
    return {FIXED_PREVIEW_FILENAME: render_preview(pair.fixed.source.pixels)}
