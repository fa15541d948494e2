"""A fake registration and a faulty disk, with which a test can run thousands of job rows.

A fake image is a text file that holds a number, and a transform shifts by the difference of two.
So a stored transform shows which images it was computed from.
"""

import errno
import shutil
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from common.errors import InputError, RegistrationError
from common.filesystem import translate_os_errors
from common.geometry.field_of_view import FieldOfView
from common.geometry.transform import Transform
from common.registration.registrar import Registrar
from common.registration.result import RegisteredPair, RegistrationResult

SHAPE = (32, 32)
SHIFT_PER_UNIT_PX = 1 / 64
MAX_DISTANCE = 100  # Images whose numbers differ by more are refused.
FIELD_OF_VIEW = FieldOfView(SHAPE, np.array([[0, 0], [31, 0], [31, 31], [0, 31]], np.float32))


class SimulatedKill(BaseException):
    """Ends a job, after which no call changes the disk, as if its process had been killed."""


@dataclass(eq=False)
class FakeImage:
    number: int
    scale = 1
    field_of_view = FIELD_OF_VIEW
    source = SimpleNamespace(pixels=np.ones(SHAPE, np.uint8), pixel_size=None)
    to_source = staticmethod(np.copy)
    green = mask = np.ones(SHAPE, np.float32)


def install_fake_registration(monkeypatch):
    """Patch `Registrar`. Return a counter of the `(fixed, moving)` numbers that it registers."""
    registrations = Counter()

    def load_image(_, path, role=""):
        with translate_os_errors(path):
            text = Path(path).read_text()
        if not text.isdigit():
            raise InputError(f"{path}: not an image")
        return FakeImage(int(text))

    def register(_, fixed, moving, landmarks=None):
        registrations[fixed.number, moving.number] += 1
        difference = moving.number - fixed.number
        if abs(difference) > MAX_DISTANCE:
            raise RegistrationError("the vessels don't agree")
        transform = Transform.from_function(
            FIELD_OF_VIEW, FIELD_OF_VIEW, lambda points: points + difference * SHIFT_PER_UNIT_PX
        )
        metrics = {"overlap_share": 1 - abs(difference) / 200, "vessel_agreement": 1}
        return RegisteredPair(fixed, moving, RegistrationResult(moving.source, transform, metrics))

    monkeypatch.setattr(Registrar, "load_image", load_image)
    monkeypatch.setattr(
        Registrar, "load_pair", lambda self, *paths: tuple(map(self.load_image, paths))
    )
    monkeypatch.setattr(Registrar, "register", register)
    monkeypatch.setattr(
        "common.jobs.result_cache.write_result_images",
        lambda directory, *_: (directory / "registered.png").write_text("image"),
    )
    monkeypatch.setattr("common.jobs.series_registration._render_images", lambda _: {})
    monkeypatch.setattr(
        "common.jobs.series_registration.describe_modality_mismatch", lambda _: None
    )
    return registrations


def read_difference(directory):
    """Return the moving image's number minus the fixed image's, from the stored transform."""
    point = Transform.load(directory / "transform.npz").map_points(np.array([[16.0, 16.0]]))
    return round((16 - point[0, 0]) / SHIFT_PER_UNIT_PX)


@contextmanager
def inject_disk_fault(fault, call_count=0):
    """After `call_count` changes to the disk, fill it (`"full"`) or kill the job (`"kill"`)."""
    remaining = [call_count]

    def wrap(function):
        def call(*args, **kwargs):
            remaining[0] -= 1
            if remaining[0] < 0:
                raise SimulatedKill if fault == "kill" else OSError(errno.ENOSPC, "No space left")
            return function(*args, **kwargs)

        return call

    targets = [(Path, "write_text"), (Transform, "save")]
    if fault == "kill":
        targets += [(Path, "replace"), (Path, "unlink"), (shutil, "rmtree")]
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in targets if fault else ():
            patch.setattr(owner, name, wrap(getattr(owner, name)))
        yield
