"""The throughput and memory of `serve` under concurrent clients, beside `batch` on the same pairs.

Usage: python -m benchmarks.performance.server FIRE [--seconds 120] [--clients 8]
"""

import itertools
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import click
import httpx2
import numpy as np
import psutil

import sdrn
from common.datasets.pairs import read_pairs

REQUEST_TIMEOUT_SECONDS = 120


def measure_batch(fire):
    """Return the pairs per second of `batch`, which writes the same images."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        return len(sdrn.batch(fire, directory)) / (time.perf_counter() - start)


@contextmanager
def start_server(package_name):
    """Yield the process of `serve` on a free loopback port, and its URL, once it answers."""
    command = [sys.executable, "-m", package_name, "serve", "--port", "0"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            get_client().get(f"{url}/health")
            yield server, url
        finally:
            server.send_signal(signal.SIGINT)


@cache
def get_client():
    """Return the one client, whose connection pool the threads share."""
    return httpx2.Client(timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False)


def post_pair(url, fixed_path, moving_path):
    files = {"fixed": fixed_path.read_bytes(), "moving": moving_path.read_bytes()}
    return get_client().post(f"{url}/register", files=files)


def measure_server(fire, seconds, client_count):
    """Return the pairs per second, the count of each status, and the memory in MB each second."""
    pairs = itertools.cycle([pair.get_image_paths() for pair in read_pairs(fire)])
    with start_server("sdrn") as (server, url), ThreadPoolExecutor(client_count) as pool:
        start, memory = time.perf_counter(), []
        clients = [
            pool.submit(post_pairs, url, pairs, start + seconds) for _ in range(client_count)
        ]
        while wait(clients, timeout=1).not_done:
            processes = [server, *server.children()]
            memory.append(sum(process.memory_info().rss for process in processes) / 2**20)
        statuses = sum((client.result() for client in clients), Counter())
        return statuses.total() / (time.perf_counter() - start), statuses, memory


def post_pairs(url, pairs, deadline):
    statuses = Counter()
    while time.perf_counter() < deadline:
        statuses[post_pair(url, *next(pairs)).status_code] += 1
    return statuses


@click.command(help=__doc__)
@click.argument("fire", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=120)
@click.option("--clients", "client_count", default=8)
def main(fire, seconds, client_count):
    batch_rate = measure_batch(fire)
    rate, statuses, memory = measure_server(fire, seconds, client_count)
    click.echo(f"batch {batch_rate:.2f} pairs/s; serve {rate:.2f}, or {rate / batch_rate:.0%}")
    click.echo(f"statuses: {dict(statuses)}")
    peaks = ", ".join(f"{part.max():.0f}" for part in np.array_split(memory, 4))
    click.echo(f"peak MB over all processes, in each quarter of the run: {peaks}")


if __name__ == "__main__":
    main()
