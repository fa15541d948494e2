"""Device selection and precision policies for Keras."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from common.errors import InputError


def list_gpus() -> list[str]:
    """Return the usable GPUs: all under TensorFlow, and the first under another backend."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return [device.name for device in tf.config.list_logical_devices("GPU")]
    return [name for name in keras.distribution.list_devices() if not name.startswith("cpu")][:1]


def resolve_devices(device: str) -> list[str]:
    """Return the device names that `device`, which is `auto`, `cpu` or `gpu`, selects."""
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"expected device to be auto, cpu or gpu, got {device!r}")
    gpus = [] if device == "cpu" else list_gpus()
    if device == "gpu" and not gpus:
        raise InputError(
            f"device={device!r}, but {keras.backend.backend()} detects no GPU; it needs an NVIDIA "
            "driver and the gpu extra"
        )
    if not gpus and keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return [device.name for device in tf.config.list_logical_devices("CPU")]
    return gpus or ["cpu:0"]


def select_replica_devices(devices: list[str], batch_size: int) -> list[str]:
    """Return the longest prefix of `devices` whose length divides `batch_size`."""
    return devices[: max(n for n in range(1, len(devices) + 1) if batch_size % n == 0)]


def describe_devices(devices: list[str]) -> str:
    names = ", ".join(name.removeprefix("/device:").upper() for name in devices)
    return f"{names} with {keras.backend.backend()}"


def select_jit_compile(devices: list[str]) -> bool | str:
    """Return `jit_compile` for a model on `devices`. TensorFlow's XLA is slower on a CPU.

    Keras's `"auto"` depends on whether the machine has a GPU, and not on whether it is used.
    """
    is_on_cpu = not set(devices) & set(list_gpus())
    return False if is_on_cpu and keras.backend.backend() == "tensorflow" else "auto"


def create_device_scope(devices: list[str]) -> Any:
    """Return the context in which to build and fit. Several devices split each batch equally."""
    if len(devices) == 1:
        return keras.device(devices[0]) if list_gpus() else contextlib.nullcontext()
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices).scope()


@contextlib.contextmanager
def set_precision_policy(*, mixed: bool) -> Iterator[None]:
    """If `mixed`, make layers built in this context compute in float16, with float32 weights."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16" if mixed else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
