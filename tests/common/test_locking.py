import subprocess
import sys

import pytest

import sdrn
from common.locking import lock_directory
from tests.support.fake_models import predict_zero_field

HOLDER_SOURCE = """
import sys
from common.locking import lock_directory
with lock_directory(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


def test_second_register_into_same_directory_fails(pair_files, tmp_path):
    def register_again(inputs):
        with pytest.raises(sdrn.InputError, match="another command is writing"):
            sdrn.register(*pair_files[:2], tmp_path, global_only=True, overwrite=True)
        return predict_zero_field(inputs)

    sdrn.register(*pair_files[:2], tmp_path, model=register_again)
    assert (tmp_path / "result.json").exists()
    assert not list(tmp_path.glob(".*"))


def test_lock_excludes_every_workflow_until_its_holder_is_killed(tmp_path):
    arguments = [sys.executable, "-c", HOLDER_SOURCE, tmp_path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for workflow in (sdrn.batch, sdrn.series, sdrn.mosaic, sdrn.evaluate, sdrn.train):
            with pytest.raises(sdrn.InputError, match="another command is writing"):
                workflow("table.csv", output=tmp_path)
        holder.kill()
    with lock_directory(tmp_path):
        assert (tmp_path / ".lock").exists()


def test_failed_command_leaves_no_directory(tmp_path):
    with pytest.raises(sdrn.InputError, match="No such file"):
        sdrn.register("gone.png", "gone.png", tmp_path / "a/b", global_only=True)
    assert not list(tmp_path.iterdir())
