"""Settings of convolutions. `Choices` has those that change results; the rest pick TorchSparse's kernels."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple


class Dataflow(Enum):
    ImplicitGEMM = 0
    GatherScatter = 1
    FetchOnDemand = 2
    CodedCSR = 3


class ConvMode(Enum):
    mode0 = 0
    mode1 = 1
    mode2 = 2


class Config(dict[str, Any]):
    """Its keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def copy(self) -> "Config":
        return Config(self)


class Choices(NamedTuple):
    by_hashmap: bool
    by_cells: bool  # for every strided layer, if `by_hashmap`
    allows_negative: bool


_MODES = {"kmap_mode": ("hashmap_on_the_fly", "hashmap"), "downsample_mode": ("spconv", "minkowski")}
# Clients edit the default in place, and their layers then follow it.
_default = Config(
    dataflow=Dataflow.ImplicitGEMM,
    ifsort=False,
    split_mask_num=1,
    split_mask_num_bwd=3,
    epsilon=0.0,
    mm_thresh=0,
    FOD_fusion=True,
    **{name: modes[0] for name, modes in _MODES.items()},
)
_state = Config(
    config=None, conv_mode=ConvMode.mode0, allows_negative=False, **{n: m[0] for n, m in _MODES.items()}
)


def _checked(name: str, mode: str) -> str:
    if mode not in _MODES[name]:
        raise ValueError(f"{name} must be {' or '.join(map(repr, _MODES[name]))}, not {mode!r}")
    return mode


def choices(config: Mapping[str, Any] | None) -> Choices:
    """For a layer with this configuration of its own."""
    given = config or _state["config"] or _default
    kmap, downsample = (_checked(name, given.get(name, _default[name])) for name in _MODES)
    return Choices(kmap == "hashmap", downsample == "minkowski", _state["allows_negative"])


def get_default_conv_config(conv_mode: ConvMode = ConvMode.mode0, training: bool = False) -> Config:
    return _default


def get_global_conv_config() -> Config | None:
    return _state.config


def set_global_conv_config(conv_config: Config) -> None:
    choices(conv_config)
    _state.config = conv_config


def clear_global_conv_config() -> None:
    _state.config = None


def get_allow_negative_coordinates() -> bool:
    return bool(_state.allows_negative)


def set_allow_negative_coordinates(allow_negative_coordinates: bool) -> None:
    _state.allows_negative = bool(allow_negative_coordinates)


def get_conv_mode() -> ConvMode:
    return ConvMode(_state.conv_mode)


def set_conv_mode(conv_mode: ConvMode | int) -> None:
    _state.conv_mode = ConvMode(conv_mode)


def get_kmap_mode() -> str:
    return str(_state.kmap_mode)


def set_kmap_mode(kmap_mode: str) -> None:
    """As in TorchSparse no layer reads this, and checkpoints were trained so. Set it in a configuration."""
    _state.kmap_mode = _checked("kmap_mode", kmap_mode)


def get_downsample_mode() -> str:
    return str(_state.downsample_mode)


def set_downsample_mode(downsample_mode: str) -> None:
    """No layer reads this either."""
    _state.downsample_mode = _checked("downsample_mode", downsample_mode)
