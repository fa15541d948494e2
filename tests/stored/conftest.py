import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stored_directory(tmp_path, monkeypatch):
    """Extract the files that commit 2280709 wrote into a new working directory."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def expected(stored_directory):
    """Return the values that commit 2280709 computed from those files."""
    return json.loads((stored_directory / "expected.json").read_bytes())
