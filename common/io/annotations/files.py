"""Reading and writing annotation files. The content selects the format."""

import json
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.filesystem import translate_os_errors
from common.io.annotations.geojson import GeoJsonFile
from common.io.annotations.labelme import LabelMeFile
from common.types import PathLike

ANNOTATION_SUFFIXES = (".geojson", ".json")
MAX_FILE_MEGABYTES = 256

AnnotationFile = GeoJsonFile | LabelMeFile


def read_annotations(path: PathLike) -> AnnotationFile:
    name = str(path)
    with translate_os_errors(path):
        if Path(path).stat().st_size > MAX_FILE_MEGABYTES * 10**6:
            raise InputError(f"{name}: the file is over the limit of {MAX_FILE_MEGABYTES} MB")
        data = Path(path).read_bytes()
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not valid JSON: {error}") from error
    if LabelMeFile.matches(content):
        return LabelMeFile.from_content(name, content)
    if GeoJsonFile.matches(content):
        return GeoJsonFile(name, content)
    raise InputError(f"{name}: expected GeoJSON or a LabelMe file")


def write_annotations(path: Path, content: Any) -> None:
    """Write `content`, which may hold NaN, as QuPath's measurements do."""
    path.write_text(json.dumps(content) + "\n", encoding="utf-8")
