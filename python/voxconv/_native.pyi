"""The C API, call for call: include/voxconv/ describes each function, under the prefix `vxc_`.
A few more are from src/ops/binding_support.h.

A tensor is passed as a matrix: one axis as a column (as a row for a bias or a norm's parameter), and more
than two with the leading ones merged. An input in any other layout than rows of adjacent elements is copied.
Handles release their object when collected, and may be used from any thread.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final, type_check_only

from torch import Tensor, device

_Axes: TypeAlias = Sequence[int]
# region, size, stride, dilation, the offsets of a list (row after row), padding, extent
_Shape: TypeAlias = tuple[int, _Axes, _Axes, _Axes, _Axes, _Axes, _Axes]
# batch size, extent, origin, step
_Grid: TypeAlias = tuple[int, _Axes, _Axes, _Axes]
# size, origin, lower, upper, precision, scaling
_VoxelGrid: TypeAlias = tuple[Sequence[float], Sequence[float], Sequence[float], Sequence[float], int, int]
# packed values in host memory, rows, channels, vxc_dtype
_Matrix: TypeAlias = tuple[bytes, int, int, int]
# a tensor or, for other memory on the device: address, rows, channels, stride, vxc_dtype
_View: TypeAlias = Tensor | tuple[int, int, int, int, int] | None
# address, bytes, points, and for each field its name, offset, vxc_field_type and step
_Buffer: TypeAlias = tuple[int, int, int, tuple[tuple[str, int, int, int], ...]] | None
_Reals: TypeAlias = Sequence[float]
# the fields of a vxc_center_decoder from `classes` on
_Decoder: TypeAlias = tuple[
    _Axes, _Reals, int, bool, bool, bool, _Reals, _Reals, _Reals, _Reals, float, int, int
]
_Names: TypeAlias = tuple[str, ...]

@type_check_only
class Model:
    """A capsule, for one thread at a time."""

@type_check_only
class Cloud:
    """A capsule."""

class Error(RuntimeError):
    status: str

@final
class Context: ...

@final
class Manager: ...

@final
class Coords: ...

@final
class KernelMap: ...

@final
class RowMap: ...

@final
class Plan: ...

@final
class Block: ...

def meet_pytorch(dtypes: tuple[object, ...], tensor: type, parameter: type, exchange: object, /) -> None:
    """`exchange` is the capsule of DLPack's C functions, if this PyTorch has one."""

def compare_spans(context: Context, pairs: int, count: int, differs: int, /) -> None:
    """`pairs` and `differs` are addresses."""

def referent_addresses(objects: list[object], /) -> bytes:
    """The identities of all that each refers to, for comparing."""

def fit_batch_size(set: Coords, /) -> None: ...
def shrink_set(set: Coords, /) -> None: ...
def fetch_counts(*sets: Coords) -> None: ...
def version() -> str: ...
def cuda_info() -> tuple[str, int, int]: ...
def device_count() -> int:
    """With no usable GPU, raises the reason."""

def device_info(index: int, /) -> tuple[str, int, int]:
    """The name, the bytes of memory and the architecture."""

def context_create(
    place: device | str,
    index: int,
    threads: int,
    allocate: Callable[[int, int], int] | None,
    free: Callable[[int], None] | None,
    current_stream: Callable[[], int] | None,
    select_device: Callable[[], int] | None,
    restore_device: Callable[[int], object] | None,
    /,
) -> Context:
    """`allocate(size, stream)` gives an address that is aligned to 256, for `free(address)`.

    Without those the library's plain allocator is used. A call runs on `current_stream()`, after
    `select_device()`, whose result then goes to `restore_device()`.
    """

def context_capture(context: Context, /) -> int:
    """Names the graph capture that the current stream is in, or is 0."""

def context_synchronize(context: Context, /) -> None: ...
def context_diagnostics(context: Context, /) -> tuple[int, int, int, int]: ...
def manager_create(context: Context, dims: int, /) -> Manager: ...
def coords_unique(
    manager: Manager, rows: Tensor, batch_size: int, stride: _Axes, /
) -> tuple[Coords, RowMap]: ...
def voxelize(
    manager: Manager,
    points: Tensor,
    batch: Tensor | None,
    grid: _VoxelGrid,
    batch_size: int,
    stride: _Axes,
    /,
) -> tuple[Coords, RowMap]: ...
def coords_splat(
    manager: Manager,
    points: Tensor,
    batch: Tensor | None,
    grid: _VoxelGrid,
    batch_size: int,
    stride: _Axes,
    /,
) -> tuple[Coords, RowMap]: ...
def coords_stride(coords: Coords, stride: _Axes, /) -> Coords: ...
def coords_expand(coords: Coords, shape: _Shape, /) -> Coords: ...
def coords_generate(coords: Coords, shape: _Shape, /) -> Coords: ...
def coords_prune(coords: Coords, mask: Tensor, /) -> tuple[Coords, RowMap]: ...
def coords_union(sets: Sequence[Coords], /) -> Coords: ...
def coords_from_dense(manager: Manager, grid: _Grid, dense: Tensor | None, /) -> Coords: ...
def ragged_create(context: Context, lengths: Tensor, /) -> Coords: ...
def ragged_starts(coords: Coords, starts: Tensor, /) -> None: ...
def coords_count(coords: Coords, /) -> int: ...
def coords_get_info(coords: Coords, /) -> tuple[int, int, int]:
    """The id, the batch size, and the number of points dropped for not being finite."""

def coords_read(coords: Coords, out: Tensor, /) -> None: ...
def kmap_create(source: Coords, target: Coords, shape: _Shape, transposed: bool, /) -> KernelMap: ...
def kmap_volume(map: KernelMap, /) -> int: ...
def kmap_count(map: KernelMap, /) -> int: ...
def kernel_output_extent(shape: _Shape, /) -> tuple[int, ...]: ...
def weights_import(context: Context, layout: int, shape: _Shape, saved: Tensor, out: Tensor, /) -> None: ...
def kmap_read(map: KernelMap, out: Tensor, /) -> None: ...
def pool_window(shape: _Shape, /) -> tuple[int, tuple[int, ...]]:
    """The region and the dilation after the rule."""

def rowmap_create(context: Context, index: Tensor, rows: int, /) -> RowMap: ...
def weighted_rowmap(context: Context, index: Tensor, weights: Tensor, rows: int, /) -> RowMap: ...
def rowmap_batch(coords: Coords, /) -> RowMap: ...
def rowmap_match(items: Coords, coords: Coords, /) -> RowMap: ...
def rowmap_find(coords: Coords, rows: Tensor, /) -> RowMap: ...
def rowmap_locate(coords: Coords, points: Tensor, batch: Tensor | None, /) -> RowMap: ...
def rowmap_interpolate(coords: Coords, points: Tensor, batch: Tensor | None, /) -> RowMap: ...
def rowmap_read(map: RowMap, out: Tensor, /) -> None: ...
def rowmap_group(map: RowMap, items: Tensor, starts: Tensor, /) -> None: ...
def gather(map: RowMap, features: Tensor, out: Tensor, /) -> None: ...
def reduce(map: RowMap, reduction: int, features: Tensor, out: Tensor, /) -> None: ...
def reduce_backward(
    map: RowMap, reduction: int, features: Tensor | None, grad_out: Tensor, grad_in: Tensor, /
) -> None: ...
def combine(
    context: Context,
    combination: int,
    a: Tensor,
    a_map: RowMap | None,
    b: Tensor,
    b_map: RowMap | None,
    out: Tensor,
    /,
) -> None: ...
def combine_backward(
    context: Context,
    combination: int,
    a: Tensor,
    a_map: RowMap | None,
    b: Tensor,
    b_map: RowMap | None,
    grad_out: Tensor,
    grad_a: Tensor | None,
    grad_b: Tensor | None,
    /,
) -> None: ...
def conv_forward(
    map: KernelMap | Context,
    in_rows: RowMap | None,
    out_rows: RowMap | None,
    features: Tensor,
    weights: Tensor,
    groups: int,
    allow_tf32: bool,
    bias: Tensor | None,
    out: Tensor,
    /,
) -> None:
    """With a context in place of the map, this and the next are the linear layer's calls. With a row
    map they are those for repeated rows, which take no `addend`."""

def conv_backward(
    map: KernelMap | Context,
    in_rows: RowMap | None,
    out_rows: RowMap | None,
    features: Tensor,
    weights: Tensor,
    groups: int,
    allow_tf32: bool,
    grad_out: Tensor,
    grad_in: Tensor | None,
    grad_weights: Tensor | None,
    grad_bias: Tensor | None,
    addend: Tensor | None,
    /,
) -> None: ...
def pool_forward(map: KernelMap, reduction: int, features: Tensor, out: Tensor, /) -> None: ...
def pool_backward(
    map: KernelMap, reduction: int, features: Tensor | None, grad_out: Tensor, grad_in: Tensor, /
) -> None: ...
def batch_norm_forward(
    context: Context,
    features: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    out: Tensor,
    /,
) -> None: ...
def fused_batch_norm_forward(
    context: Context,
    features: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    training: bool,
    relu: bool,
    statistics: Tensor,
    momentum: float,
    residual: Tensor | None,
    out: Tensor,
    /,
) -> None:
    """`mean` and `variance` are updated, and so must be contiguous."""

def fused_batch_norm_backward(
    context: Context,
    features: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    training: bool,
    relu: bool,
    statistics: Tensor,
    out: Tensor | None,
    grad_out: Tensor,
    grad_in: Tensor | None,
    grad_weight: Tensor | None,
    grad_bias: Tensor | None,
    grad_residual: Tensor | None,
    /,
) -> None: ...
def instance_norm_forward(
    map: RowMap,
    groups: int,
    features: Tensor,
    weight: Tensor | None,
    epsilon: float,
    bias: Tensor | None,
    out: Tensor,
    /,
) -> None:
    """Unless `groups` is 0, this and the next are group norm's calls."""

def instance_norm_backward(
    map: RowMap,
    groups: int,
    features: Tensor,
    weight: Tensor | None,
    epsilon: float,
    grad_out: Tensor,
    grad_in: Tensor | None,
    grad_weight: Tensor | None,
    grad_bias: Tensor | None,
    /,
) -> None: ...
def to_dense(coords: Coords, grid: _Grid, features: Tensor, dense: Tensor, /) -> None: ...
def from_dense(coords: Coords, grid: _Grid, dense: Tensor, out: Tensor, /) -> None: ...
def block_create(context: Context, size: int, /) -> tuple[Block, int]:
    """That many bytes on the device, and their address."""

def block_upload(block: Block, host_address: int, size: int, /) -> None: ...
def block_download(block: Block, host_address: int, size: int, /) -> None: ...
def box_overlap(context: Context, kind: int, overlap: int, a: Tensor, b: Tensor, out: Tensor, /) -> None: ...
def box_overlap_paired(
    context: Context, kind: int, overlap: int, a: Tensor, b: Tensor, out: Tensor, /
) -> None: ...
def points_in_boxes(context: Context, kind: int, points: Tensor, boxes: Tensor, out: Tensor, /) -> None: ...
def nms(
    context: Context,
    boxes: Tensor,
    scores: Tensor,
    classes: Tensor | None,
    kind: int,
    threshold: float,
    min_score: float,
    max_candidates: int,
    max_kept: int,
    decay: int,
    sigma: float,
    new_scores: Tensor | None,
    indices: _View,
    shown: Tensor | None,
    out: Tensor | None,
    /,
) -> int:
    """Soft if there are `new_scores`. The last three are for vxc_take_survivors(). Waits for the count."""

def decode_centers(
    context: Context, decoder: _Decoder, extent: _Axes, logits: Tensor, values: Tensor, boxes: Tensor, /
) -> Coords: ...
def model_create(
    dims: int,
    grid: _VoxelGrid,
    reduction: int,
    features: _Names,
    feature_scales: _Matrix,
    classes: _Names,
    axes: _Names,
    unit: float,
    feature_ranges: _Matrix,
    tensor_stride: _Axes,
    max_points_per_voxel: int,
    max_voxels: int,
    class_codes: _Matrix,
    ground_cell: float,
    /,
) -> Model:
    """`axes`, `feature_ranges`, `tensor_stride` and `class_codes` may be empty."""

def model_add_tensor(model: Model, name: str, values: _Matrix, /) -> None: ...
def model_add_node(
    model: Model,
    /,
    op: str,
    name: str,
    input: str,
    *,
    other: str = ...,
    weights: str = ...,
    bias: str = ...,
    mean: str = ...,
    variance: str = ...,
    kernel: _Shape = ...,
    transposed: bool = ...,
    output: int = ...,
    activation: int = ...,
    reduction: int = ...,
    combination: int = ...,
    groups: int = ...,
    alpha: float = ...,
    epsilon: float = ...,
    function: int = ...,
    reversed: bool = ...,
    constant: str = ...,
    start: int = ...,
    length: int = ...,
    k: int = ...,
    extent: _Axes = ...,
    origin: _Axes = ...,
    fold: _Axes = ...,
    decoder: _Decoder = ...,
) -> None: ...
def model_add_output(
    model: Model, name: str, node: str, rows: int, extent: _Axes, origin: _Axes, /
) -> None: ...
def model_save(model: Model, path: bytes, /) -> None: ...
def model_load(path: bytes, /) -> Model: ...
def model_get_input(
    model: Model, /
) -> tuple[
    int,
    _VoxelGrid,
    int,
    _Names,
    tuple[float, ...],
    _Names,
    _Names,
    float,
    tuple[float, ...],
    tuple[int, ...],
    int,
    int,
    tuple[int, ...],
    float,
]: ...
def model_get_outputs(
    model: Model, /
) -> list[tuple[str, str, int, tuple[int, ...], tuple[int, ...], tuple[int, ...], int]]:
    """The fields of each vxc_model_output."""

def model_node_count(model: Model, /) -> int: ...
def model_get_node(model: Model, index: int, /) -> dict[str, Any]:
    """The keywords of `model_add_node()`, with None for no name or kernel, and "channels"."""

def model_get_tensor(model: Model, name: str, /) -> _Matrix: ...
def plan_create(
    context: Context,
    model: Model,
    max_points: int,
    batch_size: int,
    dtype: int,
    allow_tf32: bool,
    per_voxel: bool,
    capacities: tuple[int, ...],
    /,
) -> Plan:
    """Also binds it to a workspace from the context's allocator."""

def plan_fit(
    context: Context,
    model: Model,
    max_points: int,
    batch_size: int,
    dtype: int,
    allow_tf32: bool,
    per_voxel: bool,
    capacities: tuple[int, ...],
    margin: float,
    points: _View,
    coordinates: _View,
    buffer: _Buffer,
    features: _View,
    batch: _View,
    top_k: _View,
    /,
) -> Plan:
    """The same, fitted to one frame."""

def plan_get_info(plan: Plan, /) -> tuple[int, int, int, int, int]:
    """The bytes of the workspace, and the numbers of stages, steps, outputs and top-k stages."""

def plan_get_output(plan: Plan, index: int, /) -> tuple[str, int, int, int, int]: ...
def plan_get_stage(plan: Plan, stage: int, /) -> tuple[str, int, int]: ...
def plan_get_dropped(plan: Plan, /) -> tuple[int, int, int, int, int]: ...
def plan_run(
    plan: Plan,
    points: _View,
    coordinates: _View,
    buffer: _Buffer,
    features: _View,
    batch: _View,
    top_k: _View,
    outputs: tuple[tuple[_View, _View, _View], ...],
    /,
) -> None: ...
def plan_capture(
    plan: Plan,
    points: _View,
    coordinates: _View,
    buffer: _Buffer,
    features: _View,
    batch: _View,
    top_k: _View,
    outputs: tuple[tuple[_View, _View, _View], ...],
    /,
) -> None: ...
def plan_replay(plan: Plan, points: int, /) -> None: ...
def plan_wait(plan: Plan, /) -> None: ...
def cloud_read(
    path: bytes, format: int, raw_type: int, raw_columns: int, columns: str | None, max_points: int, /
) -> Cloud: ...
def cloud_get_info(cloud: Cloud, /) -> tuple[int, str | None, bool, _Matrix, int, tuple[bytes, ...]]:
    """The format, the assumption, whether in degrees, the positions, their type, and the fields' names."""

def cloud_field(cloud: Cloud, name: bytes, /) -> _Matrix: ...
def field_create(
    inputs: int, outputs: int, encoding: str | None, network: str | None, dtype: int, /
) -> tuple[object, int, int, int]:
    """The field, and its numbers of outputs, encoded channels and parameters."""

def field_initialize(context: Context, field: object, parameters: Tensor, seed: int, /) -> None: ...
def field_forward(context: Context, field: object, parameters: Tensor, *tensors: Tensor | None) -> None: ...
def field_backward(context: Context, field: object, parameters: Tensor, *tensors: Tensor | None) -> None: ...
def field_double_backward(
    context: Context, field: object, parameters: Tensor, *tensors: Tensor | None
) -> None: ...
def field_total_variation(
    context: Context, field: object, parameters: Tensor, input: Tensor, gradient: Tensor, /
) -> None: ...
def ray_intersect_boxes(context: Context, *tensors: Tensor) -> None: ...
def march_count(context: Context, t_stop: Tensor | None, *march: Any) -> Coords:
    """A march is a set, its grid and the batch, or an occupancy, its boxes and its resolution. Then come
    origins, directions, t_min, t_max, near_plane, far_plane, step, cone_angle and max_samples."""

def march_fill(
    context: Context, samples: Coords, t_starts: Tensor, t_ends: Tensor, cells: Tensor | None, *march: Any
) -> None: ...
def ray_scan_forward(samples: Coords, scan: int, input: Tensor, out: Tensor, /) -> None: ...
def ray_scan_backward(
    samples: Coords, scan: int, input: Tensor, grad_out: Tensor, grad_in: Tensor, /
) -> None: ...
def composite_forward(samples: Coords, *members: Tensor | None) -> None:
    """It takes the members of each struct in turn, less the distortion. So does the next."""

def composite_backward(samples: Coords, *members: Tensor | None) -> None: ...
def importance_sample(
    context: Context,
    edge_set: Coords | None,
    edges: Tensor,
    cdf: Tensor,
    jitter: Tensor | None,
    samples: Coords | None,
    *results: Tensor,
) -> None: ...
def ray_search(
    context: Context,
    key_set: Coords | None,
    keys: Tensor,
    query_set: Coords | None,
    queries: Tensor,
    out: Tensor,
    /,
) -> None: ...
def heights_above_ground(points: int, count: int, cell: float, out: int, /) -> None:
    """The addresses of packed float64 [count, 3] and [count]."""

def run_tool(arguments: tuple[bytes, ...], /) -> int:
    """Runs a command line of the tool, once in a process, and gives its exit code."""
