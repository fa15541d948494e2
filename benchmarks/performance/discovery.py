"""Compare `discover` with a bare loop that parses the same DICOM headers, in CPU time.

Usage: python -m benchmarks.performance.discovery [--files 10000]

The headers have about 25 elements. A camera's are longer, which slows the bare loop more.
"""

import statistics
import tempfile
import time
from pathlib import Path

import click
import pydicom

import sdrn
from tests.support.dicom_files import write_dicom_visit

FILES_PER_PATIENT = 10
REPEAT_COUNT = 3


def write_export(directory, file_count):
    """Write copies of one file, each with its own patient ID and UID of the same length."""
    write_dicom_visit(
        directory / "template",
        PatientID="PATIENT_",
        SOPInstanceUID="1.2.3.99999999",
        PixelSpacing=[0.006, 0.006],
    )
    template = (directory / "template").read_bytes()
    for index in range(file_count):
        patient = f"{index // FILES_PER_PATIENT:08}"
        content = template.replace(b"PATIENT_", patient.encode())
        path = directory / "export" / patient / f"{index}.dcm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace(b"99999999", f"1{index:07}".encode()))


@click.command(help=__doc__)
@click.option("--files", "file_count", default=10_000)
def main(file_count):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_export(directory, file_count)
        bare_times, discover_times = [], []
        for _ in range(REPEAT_COUNT):
            start = time.process_time()
            for path in directory.glob("export/*/*"):
                pydicom.dcmread(path, stop_before_pixels=True)
            middle = time.process_time()
            rows = sdrn.discover(directory / "export", directory / "visits.csv", overwrite=True)
            bare_times.append(middle - start)
            discover_times.append(time.process_time() - middle)
    bare_time, discover_time = map(statistics.median, (bare_times, discover_times))
    click.echo(
        f"{len(rows)} rows: {discover_time:.1f} s, or {discover_time / bare_time:.2f} times the "
        f"bare loop's {bare_time:.1f} s"
    )


if __name__ == "__main__":
    main()
