"""The boxes of centre heads."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import torch
from torch import Tensor, nn

from .._core.boxes import BoxKind, Decoder, Detections, decode_centers

_KINDS = {"rotated": BoxKind.GROUND, "3d": BoxKind.SOLID, "circle": BoxKind.CENTER}
# The maps of a head with their channels: OpenPCDet's, then those of CenterPoint and mmdetection3d.
_COSINE_FIRST = {"center": 2, "center_z": 1, "dim": 3, "rot": 2}
_SINE_FIRST = {"reg": 2, "height": 1, "dim": 3, "rot": 2}
_MOST_HEADS = 16  # VXC_MAX_HEADS
_LOGITS, _EXTRAS = ("hm", "heatmap"), ("vel",)

Head = Mapping[str, Tensor]


def _maps_of(head: Head, channels: Mapping[str, int]) -> list[Tensor]:
    """The logits, and then the values."""
    names = [
        *(name for name in _LOGITS if name in head),
        *channels,
        *(name for name in _EXTRAS if name in head),
    ]
    if set(names) != set(head) or len(set(names) & set(_LOGITS)) != 1:
        raise ValueError(
            f"a head has the maps {', '.join(head)}, but needs hm or heatmap, {', '.join(channels)}, and may "
            "have vel. Leave out any other, since it would not affect the boxes."
        )
    size = head[names[0]].shape
    for name in names:
        shape = head[name].shape
        if len(shape) != 4 or shape[2:] != size[2:] or shape[1] != channels.get(name, shape[1]):
            wanted = f"[B, {channels.get(name, 'C')}, H, W]"
            raise ValueError(f"the map {name!r} is {list(shape)}, not {wanted} with one H and W for all")
    return [head[name] for name in names]


def _numbers(name: str, given: float | Sequence[float], count: int) -> tuple[float, ...]:
    values = (float(given),) * count if isinstance(given, Real) else tuple(map(float, given))  # type: ignore[arg-type]
    if len(values) != count:
        raise ValueError(f"{name} must be a number or {count} of them, not {given!r}")
    return values


class CenterDecoder(nn.Module):
    """From the raw maps of centre heads to boxes, as CenterPoint's post-processing. `export()` takes it.

    For each head and batch item it takes the `max_candidates` highest scores and decodes their boxes. It
    drops those whose score is not above `score_threshold` or whose centre is outside `center_range`, runs
    NMS, and keeps the best `max_kept`.

    A map is [B, C, H, W], with x along W. `cell_size` is the voxel size times the maps' stride, and `origin`
    is the corner of the first cell, both as (x, y). `nms` is "rotated" for the IoU seen from above, "3d" for
    that of volumes, or "circle", for which `nms_threshold` is a squared distance. That threshold may be given
    for each head. With `by_class` the classes of a head do not suppress each other.
    """

    def __init__(
        self,
        cell_size: float | Sequence[float],
        origin: float | Sequence[float],
        *,
        score_threshold: float = 0.1,
        center_range: Sequence[float] | None = None,
        max_candidates: int = 500,
        nms: str = "rotated",
        nms_threshold: float | Sequence[float] = 0.2,
        by_class: bool = False,
        max_kept: int = 83,
    ) -> None:
        super().__init__()
        if nms not in _KINDS:
            raise ValueError(f"nms must be one of {', '.join(map(repr, _KINDS))}, not {nms!r}")
        if max_candidates < 1 or max_kept < 1:
            raise ValueError(
                f"max_candidates and max_kept must be positive, not {max_candidates} and {max_kept}"
            )
        self.cell_size, self.origin = _numbers("cell_size", cell_size, 2), _numbers("origin", origin, 2)
        everywhere = [-math.inf] * 3 + [math.inf] * 3
        self.center_range = _numbers("center_range", everywhere if center_range is None else center_range, 6)
        if not all(self.center_range[axis] < self.center_range[3 + axis] for axis in range(3)):
            raise ValueError(
                f"center_range must be the least x, y and z and then the greatest, not {center_range}"
            )
        self.score_threshold, self.max_candidates, self.max_kept = score_threshold, max_candidates, max_kept
        self.nms, self.nms_threshold, self.by_class = nms, nms_threshold, by_class

    def forward(self, heads: Head | Sequence[Head]) -> Detections:
        """Each head is a dictionary of its maps. Classes are numbered from 0, through the heads in order.

        With OpenPCDet's names, "hm", "center", "center_z", "dim" and "rot", the rotation is (cos, sin). With
        those of CenterPoint and mmdetection3d, "hm" or "heatmap", "reg", "height", "dim" and "rot", it is
        (sin, cos). Either may have "vel". "hm" is before the sigmoid, and "dim" before the exponential.
        """
        heads = [heads] if isinstance(heads, Mapping) else list(heads)
        if not heads or not all(isinstance(head, Mapping) for head in heads):
            raise ValueError("heads must be a dictionary of maps, or a list with one for each head")
        if len(heads) > _MOST_HEADS:
            raise ValueError(f"there are {len(heads)} heads, but the limit is {_MOST_HEADS}")
        sine_first = "reg" in heads[0]
        maps = [_maps_of(head, _SINE_FIRST if sine_first else _COSINE_FIRST) for head in heads]
        if len({sum(values.shape[1] for values in own[1:]) for own in maps}) > 1:
            raise ValueError("the heads differ in their velocities")
        if len({(len(own[0]), *own[0].shape[2:]) for own in maps}) > 1:
            raise ValueError("the heads' maps differ in their B, H or W")
        decoder = Decoder(
            tuple(own[0].shape[1] for own in maps),
            _numbers("nms_threshold", self.nms_threshold, len(heads)),
            _KINDS[self.nms],
            bool(self.by_class),
            sine_first,
            False,
            self.cell_size,
            self.origin,
            self.center_range[:3],
            self.center_range[3:],
            float(self.score_threshold),
            int(self.max_candidates),
            int(self.max_kept),
        )
        logits, values = (
            torch.cat([own[0] for own in maps], 1),
            torch.cat([x for own in maps for x in own[1:]], 1),
        )
        return decode_centers(logits, values, decoder)

    def extra_repr(self) -> str:
        return f"cell_size={self.cell_size}, origin={self.origin}, nms={self.nms!r}"
