"""Compare the CPU time of `measure` with that of `series`, on one table.

Usage: python -m benchmarks.performance.measure VISITS.csv [--repeats N]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import click


def run_command(command, table_path, output_directory):
    """Return the CPU seconds of the command and its worker."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    arguments = [command, table_path, "-o", output_directory, "--workers", "1"]
    subprocess.run([sys.executable, "-m", "sdrn", *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare_commands(table_path, directory, repeats):
    """Print the times. Return the output of a series that `measure` has then resumed."""
    seconds = {"series": 0, "measure": 0}
    for index in range(repeats):
        for command in seconds:
            seconds[command] += run_command(command, table_path, directory / f"{command}{index}")
    series_time, measure_time = (total / repeats for total in seconds.values())
    print(f"CPU time: series {series_time:.1f} s, measure {measure_time:.1f} s")
    print(f"measure over series: {measure_time / series_time - 1:+.0%}")
    output_directory = directory / "series0"
    times = {path: path.stat().st_mtime_ns for path in output_directory.rglob("transform.npz")}
    resumed_seconds = run_command("measure", table_path, output_directory)
    changed_count = sum(path.stat().st_mtime_ns != time for path, time in times.items())
    print(f"measure after series: {resumed_seconds:.1f} s, {changed_count} registered again")
    return output_directory


@click.command()
@click.argument("visits", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default=2, help="Timed runs of each command.")
def main(visits, repeats):
    with tempfile.TemporaryDirectory() as directory:
        compare_commands(visits, Path(directory), repeats)


if __name__ == "__main__":
    main()
