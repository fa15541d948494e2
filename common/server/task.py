"""What a worker process does for one request."""

import io
import os
import zipfile
from pathlib import Path
from typing import NamedTuple

from common.errors import InputError, RegistrationError
from common.models.tf_serving import ModelServerError
from common.registration.registrar import Registrar
from common.report.result_files import write_refusal, write_result
from common.report.result_record import RECORD_FILENAME


class UploadError(InputError):
    """An uploaded image cannot be used. Any other error is the server's."""


class Reply(NamedTuple):
    content: bytes
    status_code: int
    media_type: str


def register_uploads(registrar: Registrar, directory: Path) -> Reply:
    """Register the files `fixed` and `moving` in `directory`, and return what `register` writes.

    Raises `UploadError` for an unusable image, which the message names by its role alone.
    """
    output_directory = directory / "result"
    try:
        pair = registrar.register(*registrar.load_pair(directory / "fixed", directory / "moving"))
        pair.result.moved  # noqa: B018  Corrupt pixel data is the upload's fault, not the server's.
    except RegistrationError as error:
        write_refusal(output_directory, error)
        return Reply((output_directory / RECORD_FILENAME).read_bytes(), 422, "application/json")
    except ModelServerError:
        raise
    except InputError as error:
        raise UploadError(str(error).replace(f"{directory}{os.sep}", "")) from None
    write_result(output_directory, pair, registrar.method)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # Stored, since the images are compressed.
        for path in sorted(output_directory.iterdir()):
            archive.write(path, path.name)
    return Reply(content.getvalue(), 200, "application/zip")


def load_network(registrar: Registrar) -> None:
    """Fill this process's model cache, so that the first request does not wait for it."""
    registrar.network  # noqa: B018
