"""`serve` as its clients see it: a real process on a loopback port that the system chooses."""

import io
import os
import re
import select
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import numpy as np
import psutil
import pytest

import sdrn
from common.server.admission import MAX_UPLOAD_BYTES
from common.server.app import QUEUE_LENGTH
from tests.support.polling import TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).parents[3]
TOKEN = "test-token"
PATIENT_FILENAME = "Surname_1950-01-31.png"
PART_HEADER = b'--b\r\nContent-Disposition: form-data; name="fixed"; filename="a"\r\n\r\n'
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}


@contextmanager
def run_server(directory, *arguments, stop_signal=signal.SIGINT):
    temporary_directory, log_path = directory / "tmp", directory / "log"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory), "RETINA_API_TOKEN": TOKEN}
    command = [sys.executable, "-m", "sdrn", "serve", "--port", "0", "--workers", "1", *arguments]
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            url = wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log_path.read_text()))[0]
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx2.Client(
                base_url=url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            ) as client:
                assert client.get("/health").json()["status"] == "ok"
                yield SimpleNamespace(client=client, pid=process.pid)
        finally:
            process.send_signal(stop_signal)
    assert process.returncode == 0
    assert not list(temporary_directory.iterdir())
    assert not re.search("Traceback|Surname|leaked", log_path.read_text())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("server"), stop_signal=signal.SIGTERM) as running:
        yield running


def post_pair(server, fixed, moving, **options):
    contents = (x if isinstance(x, bytes) else x.read_bytes() for x in (fixed, moving))
    files = {
        role: (PATIENT_FILENAME, content)
        for role, content in zip(("fixed", "moving"), contents, strict=True)
    }
    return server.client.post("/register", files=files, **options)


def start_upload(server, declared_length):
    """Send the headers and the first bytes of a request, and return the open connection."""
    connection = socket.create_connection(("127.0.0.1", server.client.base_url.port))
    connection.settimeout(TIMEOUT_SECONDS)
    headers = {**MULTIPART, "Authorization": f"Bearer {TOKEN}", "Content-Length": declared_length}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.sendall(f"POST /register HTTP/1.1\r\nHost: a\r\n{lines}\r\n".encode() + PART_HEADER)
    return connection


def test_response_holds_the_files_of_register(server, pair_files, landmarks, tmp_path):
    response = post_pair(server, *pair_files[:2])
    assert (response.status_code, response.headers["content-type"]) == (200, "application/zip")
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    local = sdrn.register(*pair_files[:2], tmp_path / "local")
    assert sorted(archive.namelist()) == sorted(os.listdir(tmp_path / "local"))  # noqa: PTH208
    served = sdrn.Transform.load(archive.extract("transform.npz", tmp_path))
    points = landmarks[:, 2:]
    np.testing.assert_allclose(
        served.map_points(points), local.transform.map_points(points), atol=1e-3
    )


@pytest.mark.parametrize("name", ["moving", "landmarks"])
def test_third_file_returns_400(server, pair_files, name):
    content = pair_files[0].read_bytes()
    files = [(role, content) for role in ("fixed", "moving", name)]
    response = server.client.post("/register", files=files)
    assert response.status_code == 400
    assert response.json() == {"detail": "expected only the files fixed and moving, got 3"}


def test_refusal_returns_422_with_the_record(server, pair_files):
    response = post_pair(server, pair_files[0], pair_files[2])
    assert (response.status_code, response.json()["status"]) == (422, "refused")
    assert response.json()["reason"]


@pytest.mark.parametrize(
    ("length", "detail"),
    [(0, "moving: the file is empty"), (5000, "moving: the image is cut short or damaged")],
)
def test_unusable_image_returns_400_and_is_named_by_role(server, pair_files, length, detail):
    response = post_pair(server, pair_files[0], pair_files[1].read_bytes()[:length])
    assert (response.status_code, response.json()) == (400, {"detail": detail})


@pytest.mark.parametrize(
    "request_options",
    [
        {},
        {"files": {"fixed": b"x"}},
        {"data": {"fixed": "a.png", "moving": "b.png"}},
        {"json": {"fixed": 1}},
        {"content": PART_HEADER + b"cut", "headers": MULTIPART},
        {"content": b"not multipart", "headers": MULTIPART},
    ],
)
def test_malformed_form_returns_400(server, request_options):
    assert server.client.post("/register", **request_options).status_code == 400


@pytest.mark.parametrize("authorization", ["", "Bearer other", f"Basic {TOKEN}", b"Bearer \xe9"])
def test_request_without_the_token_returns_401(server, authorization):
    response = post_pair(server, b"x", b"x", headers={"Authorization": authorization})
    assert response.status_code == 401


def test_oversized_upload_returns_413_before_it_is_sent(server):
    with start_upload(server, MAX_UPLOAD_BYTES + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_chunked_upload_returns_413(server):
    chunks = iter([PART_HEADER, *[bytes(2**20)] * (MAX_UPLOAD_BYTES >> 20)])
    assert server.client.post("/register", content=chunks, headers=MULTIPART).status_code == 413


def test_full_queue_returns_503_until_clients_disconnect(server):
    with ExitStack() as stack:
        capacity = 1 + QUEUE_LENGTH
        uploads = [stack.enter_context(start_upload(server, 10**6)) for _ in range(capacity + 1)]
        answered, _, _ = select.select(uploads, [], [], TIMEOUT_SECONDS)
        assert answered[0].recv(12) == b"HTTP/1.1 503"
    wait_until(lambda: post_pair(server, b"", b"").status_code == 400)


def test_worker_crash_costs_one_request(server, pair_files):
    children = psutil.Process(server.pid).children()
    (worker,) = (child for child in children if "LokyProcess" in " ".join(child.cmdline()))
    worker.kill()
    assert [post_pair(server, *pair_files[:2]).status_code for _ in range(2)] == [503, 200]


def test_openapi_describes_the_form_and_every_status(server):
    operation = server.client.get("/openapi.json").json()["paths"]["/register"]["post"]
    assert list(operation["requestBody"]["content"]) == ["multipart/form-data"]
    assert set(operation["responses"]) == {"200", "400", "401", "413", "422", "503"}


def test_unreachable_tf_serving_returns_503(pair_files, tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/v1/models/retina"
        with run_server(tmp_path, "--tf-serving", url) as server:
            response = post_pair(server, *pair_files[:2])
    assert response.status_code == 503
    assert "TF Serving failed" in response.json()["detail"]


def test_address_other_than_loopback_needs_a_token(monkeypatch):
    monkeypatch.setenv("RETINA_API_TOKEN", " ")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it was bound"))
    with pytest.raises(sdrn.InputError, match="RETINA_API_TOKEN"):
        sdrn.serve(host="0.0.0.0")


def test_port_in_use_gives_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("serve", "--port", listener.getsockname()[1])
    assert result.exit_code == 1
    assert re.fullmatch("error: cannot listen on .* in use.*\n", result.output)
