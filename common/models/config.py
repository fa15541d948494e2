"""The settings that every preset has. Each package adds those of its own paper."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_origin

from common.errors import InputError
from common.geometry.coordinates import INPUT_SIZE_MULTIPLE


def define_option(
    description: str,
    *,
    minimum: float = 0,
    maximum: float = math.inf,
    key: str | None = None,
    default: Any = dataclasses.MISSING,
) -> Any:
    """Return a field that `train` exposes as an option, with its help text and valid range.

    `key` replaces the field's name in `run.json`, and `default` is for records without that key.
    """
    metadata = {"help": description, "range": (minimum, maximum), "key": key}
    return dataclasses.field(default=default, metadata=metadata)


def define_stored_field(key: str, default: Any = dataclasses.MISSING) -> Any:
    """Return a field whose key in `run.json` is `key`, instead of the field's name."""
    return dataclasses.field(default=default, metadata={"key": key})


def define_optional_field(default: Any) -> Any:
    """Return a field that format 1 lacks. Records and cache keys omit it while it is `default`."""
    return dataclasses.field(default=default, metadata={"is_optional": True})


def get_stored_key(field: dataclasses.Field[Any]) -> str:
    return field.metadata.get("key") or field.name


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The random changes to each image of a training pair. Each motion is a standard deviation."""

    shift: float  # px
    rotation: float  # radians
    stretch: float  # of each entry of the affine matrix
    elastic: float  # px at each control point
    elastic_spacing: int = 32  # px between control points
    # A pair's motion is scaled by a log-uniform factor between this and 1.
    min_motion_scale: float = define_stored_field("calmest", 1.0)
    max_noise: float = define_stored_field("noise", 0.0)  # in the input's units
    blur_probability: float = define_stored_field("blur", 0.0)  # for each image
    # Synthetic lesions in a pair. Each has a different size in the two images.
    max_lesion_count: int = define_stored_field("lesions", 0)
    # For each image: that it resembles another modality, and that haze or a lid hides its retina.
    modality_probability: float = define_optional_field(0.0)
    occlusion_probability: float = define_optional_field(0.0)
    # Of the loss that makes swapping a pair's images negate its field.
    antisymmetry_weight: float = define_optional_field(0.0)
    # Each pair reads its random samples from a pool at one of this many offsets. 0 draws new ones.
    pool_offset_count: int = define_optional_field(0)


# The residual of a global alignment is usually below one pixel, and occasionally several.
REFINEMENT_AUGMENTATION = Augmentation(
    shift=1.6,
    rotation=0.01,
    stretch=0.01,
    elastic=1.3,
    elastic_spacing=24,
    min_motion_scale=0.08,
    max_noise=0.6,
    blur_probability=0.4,
    max_lesion_count=2,
    modality_probability=0.3,
    occlusion_probability=0.08,
    antisymmetry_weight=0.1,
    pool_offset_count=1 << 20,
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a preset's network is built, trained and run."""

    ARCHITECTURE_FIELDS: ClassVar[tuple[str, ...]] = ("widths", "antisymmetric")

    widths: tuple[int, ...] = define_option(
        "Filters in each block, such as 16,32,64.", minimum=1, maximum=2048
    )
    crop: int = define_option(
        "Side of a training crop, in px: a multiple of 32.", minimum=32, maximum=1024
    )
    batch_size: int = define_option("Pairs in a step.", minimum=1)
    steps: int = define_option("Steps of the optimizer.", minimum=1)
    learning_rate: float = define_option("The peak learning rate, which decays along a cosine.")
    smoothness: float = define_option("Weight of the gradient loss.")
    augmentation: Augmentation
    # The side of the network's square input in px, which limits `crop`, or None for any size.
    input_size: int | None = define_stored_field("size")
    # Shared weights make the network's field for swapped images exactly the negative.
    antisymmetric: bool = define_optional_field(False)
    muon: bool = define_optional_field(False)  # The hidden kernels take Muon's steps, not Adam's.

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return validated settings from the `settings` object of `run.json`."""
        augmentation = _read_record(Augmentation, record["augmentation"])
        settings = _read_record(cls, {**record, "augmentation": augmentation})
        return settings.replace(**{o.name: getattr(settings, o.name) for o in cls.list_options()})

    def to_record(self) -> dict[str, Any]:
        """Return the `settings` object of `run.json`."""
        return _make_record(self) | {"augmentation": _make_record(self.augmentation)}

    def format_cache_key(self) -> str:
        """Return the text that job directories hash. A change would invalidate their results."""
        return _format_record(self)

    @classmethod
    def list_options(cls) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(cls) if "help" in field.metadata]

    def copy_architecture_from(self, source: Self) -> Self:
        """Return a copy that builds the same network as `source`, and so can load its weights."""
        return dataclasses.replace(
            self, **{name: getattr(source, name) for name in self.ARCHITECTURE_FIELDS}
        )

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied and validated. Values of None are ignored."""
        fields = {field.name: field for field in self.list_options()}
        changes = {name: value for name, value in changes.items() if value is not None}
        for name, value in changes.items():
            if name not in fields:
                raise TypeError(f"unknown setting {name!r}; expected one of {', '.join(fields)}")
            _validate_option(fields[name], value)
        changes["widths"] = tuple(changes.get("widths", self.widths))
        if len(changes["widths"]) != len(self.widths):
            raise InputError(f"expected {len(self.widths)} widths, got {changes['widths']}")
        crop = changes.get("crop", self.crop)
        if crop % INPUT_SIZE_MULTIPLE or crop > (self.input_size or crop):
            limit = f", up to {self.input_size}" if self.input_size else ""
            raise InputError(
                f"expected crop to be a multiple of {INPUT_SIZE_MULTIPLE}{limit}, got {crop}"
            )
        return dataclasses.replace(self, **changes)


def _validate_option(option: dataclasses.Field[Any], value: Any) -> None:
    minimum, maximum = option.metadata["range"]
    is_sequence = get_origin(option.type) is tuple
    if is_sequence != isinstance(value, tuple | list):
        expected = "a sequence of integers" if is_sequence else "one value"
        raise InputError(f"expected {option.name} to be {expected}, got {value!r}")
    for number in value if is_sequence else [value]:
        if not (isinstance(number, int | float) and minimum <= number <= maximum):
            bounds = (
                f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            )
            raise InputError(f"expected {option.name} {bounds}, got {value!r}")
        if not (math.isfinite(number) if option.type is float else isinstance(number, int)):
            expected = "a finite number" if option.type is float else "an integer"
            raise InputError(f"expected {option.name} to be {expected}, got {value!r}")


def _make_record(config: Any) -> dict[str, Any]:
    return {
        get_stored_key(field): getattr(config, field.name)
        for field in dataclasses.fields(config)
        if "is_optional" not in field.metadata or getattr(config, field.name) != field.default
    }


def _read_record(config_type: Any, record: Mapping[str, Any]) -> Any:
    names = {get_stored_key(field): field.name for field in dataclasses.fields(config_type)}
    return config_type(**{names[key]: value for key, value in record.items()})


def _format_record(value: Any) -> str:
    """Return `repr(value)`, with each dataclass field under its stored key."""
    if not dataclasses.is_dataclass(value):
        return repr(value)
    items = (f"{key}={_format_record(item)}" for key, item in _make_record(value).items())
    return f"{type(value).__name__}({', '.join(items)})"
