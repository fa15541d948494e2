"""A user's own module `common` gives one clear error, and is not run by it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import common
from common.errors import InputError
from common.jobs.executors import open_executor

ROOT = Path(__file__).parents[2]


def run_python(directory, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("filename", ["common.py", "common/__init__.py"])
def test_import_names_the_conflicting_path_without_running_it(package, tmp_path, filename):
    (tmp_path / filename).parent.mkdir(exist_ok=True)
    (tmp_path / filename).write_text("print('imported')")
    (tmp_path / "script.py").write_text(f"import {package.__name__}")
    process = run_python(tmp_path, "script.py")
    conflicting_path = tmp_path / Path(filename).parts[0]
    assert process.stderr.splitlines()[-1].startswith(f"ImportError: {conflicting_path} conflicts")
    assert process.stderr.count('  File "') == 2
    assert not process.stdout


def test_python_m_prints_one_line(package, tmp_path):
    (tmp_path / "common.py").touch()
    process = run_python(tmp_path, "-m", package.__name__, "--help")
    assert process.returncode == 1
    assert process.stderr.startswith(f"error: {tmp_path / 'common.py'} conflicts")
    assert process.stderr.count("\n") == 1


def test_module_that_is_imported_but_no_longer_on_the_path_is_named(tmp_path):
    (tmp_path / "common.py").touch()
    process = run_python(tmp_path, "-c", "import common, sys; del sys.path[0]; import sdrn")
    assert f"ImportError: {tmp_path / 'common.py'} conflicts" in process.stderr


def test_data_directory_named_common_is_harmless(tmp_path):
    (tmp_path / "common").mkdir()
    assert run_python(tmp_path, "-c", "import sdrn").returncode == 0


def test_missing_attribute_names_a_module_that_joined_the_path_later(tmp_path, monkeypatch):
    (tmp_path / "common.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(AttributeError, match=r"'value': .*common\.py conflicts"):
        common.value  # noqa: B018


def test_workers_are_not_started_beside_a_module_that_joined_the_path_later(tmp_path, monkeypatch):
    (tmp_path / "common.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        pytest.raises(InputError, match=r"common\.py conflicts"),
        open_executor(2, None, in_process=False),
    ):
        pass
