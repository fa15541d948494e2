"""Runs a SavedModel through TensorFlow's C API, without TensorFlow's Python package or NumPy.

Usage: python -I -S c_api.py LIBRARY VERSION FIXED MOVING FIELD N H W, where FIXED, MOVING and FIELD
are tensor names. It reads both images' float32 bytes on stdin, and writes the field's to stdout.
"""

import ctypes as c
import sys

library, version, *names = sys.argv[1:6]
shape = [*map(int, sys.argv[6:]), 1]
tf = c.CDLL(library)
FLOAT = 1


class Pointer(c.c_void_p):
    """A subclass stays a pointer, where ctypes would make an int of `c_void_p` itself."""


class Output(c.Structure):
    _fields_ = [("operation", Pointer), ("index", c.c_int)]


def call_api(name, *arguments, returns=Pointer):
    function = getattr(tf, f"TF_{name}")
    function.restype = returns
    return function(*arguments)


def check_status():
    if call_api("GetCode", status, returns=c.c_int):
        sys.exit(call_api("Message", status, returns=c.c_char_p).decode())


def get_output(name):
    operation, index = name.split(":")
    return Output(call_api("GraphOperationByName", graph, operation.encode()), int(index))


def create_tensor(content):
    tensor = call_api("AllocateTensor", FLOAT, (c.c_int64 * 4)(*shape), 4, c.c_size_t(len(content)))
    c.memmove(call_api("TensorData", tensor), content, len(content))
    return tensor


status, graph, options = call_api("NewStatus"), call_api("NewGraph"), call_api("NewSessionOptions")
tags = (c.c_char_p * 1)(b"serve")
session = call_api(
    "LoadSessionFromSavedModel", options, None, version.encode(), tags, 1, graph, None, status
)
check_status()
image_bytes = sys.stdin.buffer.read()
images = (Pointer * 2)(
    create_tensor(image_bytes[: len(image_bytes) // 2]),
    create_tensor(image_bytes[len(image_bytes) // 2 :]),
)
inputs, output, field = (Output * 2)(*map(get_output, names[:2])), get_output(names[2]), Pointer()
fetch_arguments = c.byref(output), c.byref(field), 1
call_api("SessionRun", session, None, inputs, images, 2, *fetch_arguments, None, 0, None, status)
check_status()
size = call_api("TensorByteSize", field, returns=c.c_size_t)
sys.stdout.buffer.write(c.string_at(call_api("TensorData", field), size))
