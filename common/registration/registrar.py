"""Loading and registering a pair with one preset and network, as every workflow does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from common.errors import InputError, RegistrationError
from common.io.landmarks import Landmarks
from common.io.source_image import ImageSource
from common.models.litert import LiteRTModel
from common.models.litert_cache import load_litert_model
from common.models.method import Method, Preset
from common.models.model_file import StoredModel, open_stored_model
from common.models.network import Network
from common.models.training_record import TrainingRecord, get_model_preset, read_record
from common.preprocessing.image import PreprocessedImage, load_preprocessed_image
from common.registration.result import RegisteredPair
from common.threads import limit_blas_threads, start_in_background
from common.types import PathLike

Model = PathLike | Network | None


@dataclass(frozen=True, eq=False)
class Registrar:
    """A preset with its network. `run` is None when the network is the caller's own, or unused."""

    method: Method
    preset: Preset
    run: StoredModel | None
    load_network: Callable[[], Network] | None  # None for the global alignment alone
    preserve_disc: bool = True

    @classmethod
    def create(
        cls,
        method: Method,
        *,
        preset: str | None = None,
        model: Model = None,
        global_only: bool = False,
        preserve_disc: bool = True,
        device: str = "cpu",
    ) -> Registrar:
        """Create a registrar from the commands' shared options. It is picklable if `model` is."""
        run: StoredModel | None
        if callable(model):
            selected_preset, run = method.get_preset(get_model_preset(method, model, preset)), None
            load_network: Callable[[], Network] = partial(_get_network, model)
        elif model is None or isinstance(model, str | Path):
            run = open_stored_model(method, model, preset)
            selected_preset = method.get_preset(run.preset)
            load_network = partial(load_litert_model, run)
        else:
            raise InputError(
                "model must be a run directory, a .keras file, a Keras model or a function, "
                f"got {model!r}"
            )
        if device != "cpu":
            from common.nn import devices

            if devices.resolve_devices(device) == devices.list_gpus() and run:
                load_network = run.load_model
        if not global_only:
            return cls(method, selected_preset, run, load_network, preserve_disc)
        if not selected_preset.pipeline.aligns_globally:
            raise InputError(
                f"global_only=True is not supported by the {selected_preset.name} preset, "
                "which has no global alignment"
            )
        return cls(method, selected_preset, None, None)

    @cached_property
    def network(self) -> Network | None:
        return self.load_network() if self.load_network else None

    def release_buffers(self) -> None:
        """Free the memory that a LiteRT model keeps between calls."""
        if isinstance(self.network, LiteRTModel):
            self.network.release_buffers()

    def get_training_record(self) -> TrainingRecord | None:
        """Return the record of the network's training images, or None if it has none."""
        if self.run:
            return self.run.get_training_record()
        if self.network:
            return read_record(self.network)
        return TrainingRecord(self.method.package, self.preset.name)  # No weights are used.

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Registrar, (
            self.method,
            self.preset,
            self.run,
            self.load_network,
            self.preserve_disc,
        )

    def load_image(self, source: ImageSource, role: str = "the image") -> PreprocessedImage:
        """Read a path or an array at the pipeline's working width. `role` names an array."""
        working_width = self.preset.pipeline.working_width
        return load_preprocessed_image(source, role, working_width=working_width)

    def load_pair(
        self, fixed: ImageSource, moving: ImageSource
    ) -> tuple[PreprocessedImage, PreprocessedImage]:
        """Read and preprocess both images, each in a thread if there are cores for that."""

        def load(source: ImageSource, role: str) -> PreprocessedImage:
            image = self.load_image(source, role)
            if self.load_network:
                self.preset.pipeline.precompute_maps(image, self.preset.compute_input)
            return image

        with start_in_background(partial(load, moving, "the moving array")) as get_moving:
            return load(fixed, "the fixed array"), get_moving()

    @limit_blas_threads()
    def register(
        self,
        fixed: PreprocessedImage,
        moving: PreprocessedImage,
        landmarks: Landmarks | None = None,
    ) -> RegisteredPair:
        """Return a validated result, or raise `RegistrationError`.

        With `landmarks`, the result may be unverified, and invalid points raise `InputError`.
        """
        for role, image in (("fixed", fixed), ("moving", moving)):
            if reason := image.content.get_rejection_reason(f"the {role} image"):
                raise RegistrationError(reason)
        return self.preset.pipeline.register(
            fixed, moving, self.preset.compute_input, self.network, self.preserve_disc, landmarks
        )

    @limit_blas_threads()
    def predict(self, fixed: PreprocessedImage, moving: PreprocessedImage) -> RegisteredPair:
        """Like `register`, but a `paper` preset's field is returned unvalidated."""
        return self.preset.pipeline.predict(
            fixed, moving, self.preset.compute_input, self.network, self.preserve_disc
        )


def _get_network(network: Network) -> Network:
    return network
