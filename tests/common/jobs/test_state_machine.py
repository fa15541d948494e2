"""Random histories of a job, in which no result may be lost or attributed to other images."""

import hashlib
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import sdrn
from common.filesystem import recover_directory
from tests.support.fake_jobs import (
    SimulatedKill,
    inject_disk_fault,
    install_fake_registration,
    read_difference,
)
from tests.support.fake_models import predict_zero_field

FILE_COUNT = 6
FILE_INDICES = st.integers(0, FILE_COUNT - 1)
NUMBERS = range(100)  # Any two of these images match.
NUMBER_BY_HASH = {hashlib.sha256(b"%d" % number).hexdigest(): number for number in NUMBERS}
RUN_OPTIONS = st.fixed_dictionaries(
    {
        "no_images": st.booleans(),
        "preserve_disc": st.sampled_from([True, True, False]),
        "overwrite": st.sampled_from([False, False, False, True]),
    }
)


class JobMachine(RuleBasedStateMachine):
    """File `i` is `i/od.png`. A row is its name or eye, its file's index, and its year."""

    def __init__(self, command, registrations):
        super().__init__()
        self.command, self.registrations = command, registrations
        self.root = Path(tempfile.mkdtemp())
        self.output = self.root / "out"
        self.numbers = {}  # By file index, for the readable files.
        self.rows = []
        self.owners = {}  # By directory.
        self.results = {}  # By directory: the two images' numbers, and whether it has images.
        self.references = {}  # By eye's directory.
        for index in range(FILE_COUNT):
            (self.root / str(index)).mkdir()
            self.write_image(index, index)

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(options=RUN_OPTIONS)
    def start_job(self, options):
        self.rows = [(self.get_name(index, "a"), index, 2010 + index) for index in range(3)]
        self.run_job(options)

    @rule(index=FILE_INDICES, number=st.sampled_from(NUMBERS))
    def write_image(self, index, number):
        (self.root / f"{index}/od.png").write_text(str(number))
        self.numbers[index] = number

    @rule(index=FILE_INDICES, is_deleted=st.booleans())
    def damage_image(self, index, is_deleted):
        path = self.root / f"{index}/od.png"
        path.write_text("")
        if is_deleted:
            path.unlink()
        self.numbers.pop(index, None)

    @rule(index=FILE_INDICES, eye=st.sampled_from("ab"), year=st.integers(2000, 2020))
    def add_row(self, index, eye, year):
        self.rows = [row for row in self.rows if row[1] != index]
        self.rows.insert(0, (self.get_name(index, eye), index, year))

    @rule(data=st.data(), is_shortened=st.booleans())
    def reorder_rows(self, data, is_shortened):
        rows = data.draw(st.permutations(self.rows))
        self.rows = rows[is_shortened:] or rows

    @rule(options=RUN_OPTIONS, fault=st.sampled_from(["kill", "full"]), count=st.integers(0, 50))
    def run_faulty_job(self, options, fault, count):
        self.write_table()
        with suppress(SimulatedKill, sdrn.InputError), inject_disk_fault(fault, count):
            self.call_workflow(options)
        self.check_stored_results(options)

    @rule(options=RUN_OPTIONS)
    def run_job(self, options):
        self.write_table()
        rows = self.call_workflow(options)
        self.check_stored_results(options)
        for row in rows:
            index, directory = int(row["index"]), self.output / row["folder"]
            owner = (row.get("eye"), index)
            assert self.owners.setdefault(directory, owner) == owner
            fixed_index = self.get_fixed_index(row, rows)
            if {index, fixed_index} <= self.numbers.keys():
                assert row["status"] == "registered"
                numbers, has_images = self.results[directory]
                assert numbers == (self.numbers[fixed_index], self.numbers[index])
                assert has_images or options["no_images"]
            else:
                assert row["status"] == "error"
        assert len({row["folder"] for row in rows}) == len(self.rows)
        self.registrations.clear()
        rerun_rows = self.call_workflow(options | {"overwrite": False})
        assert [row["status"] for row in rerun_rows] == [row["status"] for row in rows]
        assert not self.registrations

    def get_name(self, index, eye):
        return eye if self.command == "series" else f"p{index}" * (index % 2)

    def get_fixed_index(self, row, rows):
        if self.command == "batch":
            return (int(row["index"]) + 1) % FILE_COUNT
        eye_directory = (self.output / row["folder"]).parent
        folder = f"{eye_directory.name}/{self.references.get(eye_directory)}"
        return next((int(item["index"]) for item in rows if item["folder"] == folder), None)

    def write_table(self):
        lines = ["pair,fixed,moving,index" if self.command == "batch" else "eye,date,image,index"]
        for name, index, year in self.rows:
            cell = f"{(index + 1) % FILE_COUNT}/od.png" if self.command == "batch" else year
            lines.append(f"{name},{cell},{index}/od.png,{index}")
        (self.root / "table.csv").write_text("\n".join(lines))

    def call_workflow(self, options):
        workflow = getattr(sdrn, self.command)
        return workflow(self.root / "table.csv", self.output, model=predict_zero_field, **options)

    def check_stored_results(self, options):
        """Check a copy, so that the job's next run still finds what a kill left behind."""
        with tempfile.TemporaryDirectory() as temporary_directory:
            copy = shutil.copytree(self.output, Path(temporary_directory, "out"))
            for directory in {path.parent for path in copy.rglob(".partial-*")}:
                recover_directory(directory)
            results = {}
            for directory in (path.parent for path in copy.rglob("transform.npz")):
                resume = json.loads((directory / "result.json").read_bytes())["resume"]
                fixed, moving = (
                    NUMBER_BY_HASH[resume["inputs"][key]] for key in ("fixed", "moving")
                )
                assert read_difference(directory) == moving - fixed
                assert all((directory / name).exists() for name in resume["files"])
                has_images = (directory / "registered.png").exists()
                results[self.output / directory.relative_to(copy)] = (fixed, moving), has_images
            references = {
                self.output / path.parent.name: json.loads(path.read_bytes())["reference"]
                for path in copy.glob("*/series.json")
            }
        for directory, (numbers, had_images) in self.results.items():
            new_numbers, has_images = results[directory]
            if new_numbers == numbers and not options["overwrite"]:
                assert has_images or not had_images
        assert options["overwrite"] or self.references.items() <= references.items()
        self.results, self.references = results, references


@pytest.mark.parametrize("command", ["batch", "series"])
def test_no_result_is_lost_or_misattributed(command, monkeypatch):
    registrations = install_fake_registration(monkeypatch)
    run_state_machine_as_test(
        seed(0)(lambda: JobMachine(command, registrations)),
        settings=settings(
            max_examples=20,
            stateful_step_count=20,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
