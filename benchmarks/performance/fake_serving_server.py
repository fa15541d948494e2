"""A fake TF Serving on loopback: the row format of its Predict API, on a real SavedModel.

It follows https://www.tensorflow.org/tfx/serving/api_rest, and rejects any other request.
"""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import tensorflow as tf

MODEL_PATH = "/v1/models/retina"


@contextmanager
def start_server(handle_request):
    """Yield a server that replies with the status and body from `handle_request(path, body)`.

    Its `url` is the model's URL, and `traffic` counts the bytes of request and response bodies.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"]))
            status, response = handle_request(self.path, request)
            server.traffic += len(request) + len(response)
            self.send_response(status)
            self.send_header("Content-Length", str(len(response)))
            self.end_headers()
            self.wfile.write(response)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.traffic = f"http://127.0.0.1:{server.server_port}{MODEL_PATH}", 0
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def create_predict_handler(version_directory):
    """Return a request handler that runs the SavedModel in `version_directory`."""
    loaded = tf.saved_model.load(str(version_directory))

    def handle_request(path, body):
        if path != f"{MODEL_PATH}:predict":
            return 404, b'{"error": "Servable not found for request"}'
        try:
            return 200, json.dumps(_predict(loaded.signatures, json.loads(body))).encode()
        except (KeyError, TypeError, ValueError, tf.errors.OpError) as error:
            return 400, json.dumps({"error": str(error)}).encode()

    return handle_request


def _predict(signatures, request):
    signature = signatures[request.pop("signature_name", "serving_default")]
    instances, specs = request.pop("instances"), signature.structured_input_signature[1]
    if request or any(instance.keys() != specs.keys() for instance in instances):
        raise ValueError(f"expected only instances of {sorted(specs)}")
    inputs = {
        name: tf.constant([_from_json(instance[name]) for instance in instances], spec.dtype)
        for name, spec in specs.items()
    }
    outputs = {name: tensor.numpy() for name, tensor in signature(**inputs).items()}
    if any(len(rows) != len(instances) for rows in outputs.values()):
        raise ValueError("expected every output to have a row for each instance")
    rows = zip(*(map(_to_json, rows) for rows in outputs.values()), strict=True)
    return {"predictions": [dict(zip(outputs, row, strict=True)) for row in rows]}


def _from_json(value):
    if isinstance(value, dict):
        (encoded,) = (value[key] for key in {"b64", *value})
        return base64.b64decode(encoded, validate=True)
    return value


def _to_json(value):
    """Decode bytes as text, and give each float the fewest digits that round-trip."""
    return value.decode() if isinstance(value, bytes) else value.astype(str).astype(float).tolist()
