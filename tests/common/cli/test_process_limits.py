import subprocess
import sys

import cv2
import numpy as np
import pytest

import sdrn

WITHOUT_STDERR_SCRIPT = """
import os, sys
import sdrn
from common.log import logger
from sdrn.__main__ import main

{statement}
fixed, moving, output = sys.argv[1:]
sdrn.register(fixed, moving)
logger.warning("a message")
with open(output + ".csv", "w") as table:
    table.write(f"fixed,moving\\n{{fixed}},{{moving}}\\n")
sdrn.batch(table.name, output + "-job", workers=1, global_only=True, no_images=True)
print(main(["register", fixed, moving, "-o", output, "--global-only"], standalone_mode=False))
print(main(["register", fixed, "absent.png", "-o", output + "2"], standalone_mode=False))
"""


@pytest.mark.parametrize("statement", ["sys.stderr = None", "sys.stderr.close(); os.close(2)"])
def test_library_and_command_work_without_stderr(pair_files, tmp_path, statement):
    script = WITHOUT_STDERR_SCRIPT.format(statement=statement)
    command = [sys.executable, "-c", script, *pair_files[:2], tmp_path / "result"]
    assert subprocess.check_output(command, text=True).splitlines()[-2:] == ["None", "1"]
    assert (tmp_path / "result/registered.png").exists()
    assert ",registered," in (tmp_path / "result-job/results.csv").read_text()


@pytest.mark.parametrize(
    "allocate",
    [lambda: np.empty(2**60, "u1"), lambda: cv2.resize(np.ones((2, 2)), (2**28, 2**28))],
    ids=["numpy", "opencv"],
)
def test_failed_allocation_in_warp_prints_one_line(
    cli, pair_files, tmp_path, monkeypatch, allocate
):
    monkeypatch.setattr(sdrn.Transform, "warp", lambda *_, **__: allocate())
    result = cli("register", *pair_files[:2], "-o", tmp_path, "--global-only")
    assert result.exit_code == 1
    assert result.stderr == "error: not enough memory; scale the images down\n"
    assert not (tmp_path / "result.json").exists()
