"""Local and global pooling."""

import torch

from .._core.maps import Reduction, RowMap
from .._core.ops.rows import gather, reduce
from .._core.sets import PointSet, VoxelSet
from ._common import MinkowskiModuleBase, PerAxis
from ._convolution import _kernel_for
from ._enums import PoolingMode
from ._field import TensorField
from ._kernel import KernelGenerator, shape_of
from ._key import CoordinateMapKey
from ._manager import CoordinateManager
from ._sparse_tensor import SparseTensor
from ._window import Target, check_input, connect

__all__ = [
    "MinkowskiAvgPooling",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalPoolingFunction",
    "MinkowskiGlobalSumPooling",
    "MinkowskiLocalPoolingFunction",
    "MinkowskiLocalPoolingTransposeFunction",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
]


_BY_WORD = {"SUM": Reduction.SUM, "AVG": Reduction.MEAN, "MAX": Reduction.MAX}
_REDUCTIONS = {
    scope: {mode: _BY_WORD[mode.name.split("_")[1]] for mode in PoolingMode if mode.name.startswith(scope)}
    for scope in ("LOCAL", "GLOBAL")
}


def reduction_of(mode: PoolingMode, scope: str) -> Reduction:
    """`scope` is "LOCAL" or "GLOBAL"."""
    if mode not in _REDUCTIONS[scope]:
        raise ValueError(f"the mode must be one of PoolingMode.{scope}_*, not {mode!r}")
    return _REDUCTIONS[scope][mode]


def _pool_windows(
    features: torch.Tensor,
    mode: PoolingMode,
    kernel: KernelGenerator,
    transposed: bool,
    source: VoxelSet,
    target: Target,
    manager: CoordinateManager,
) -> tuple[torch.Tensor, VoxelSet]:
    reduction = Reduction.SUM if transposed else reduction_of(mode, "LOCAL")
    expand = transposed and kernel.expand_coordinates
    voxels, pairs = connect(manager, source, shape_of(kernel).for_pooling(), transposed, expand, target)
    return reduce(features, pairs, reduction), voxels


class MinkowskiPoolingBase(MinkowskiModuleBase):
    """Has a convolution's outputs and windows, and gives 0 for an empty window.

    Where the kernel size equals the stride on every axis, an output's window is its own cell.
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        pooling_mode: PoolingMode = PoolingMode.LOCAL_AVG_POOLING,
        dimension: int | None = -1,
    ) -> None:
        super().__init__()
        self.kernel_generator = _kernel_for(kernel_generator, kernel_size, stride, dilation, dimension)
        self.dimension = self.kernel_generator.dimension
        self.is_transpose = is_transpose
        self.pooling_mode = pooling_mode

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        """`coordinates`, if given, are those of the output."""
        check_input(self, input, self.dimension)
        layer = self.pooling_mode, self.kernel_generator, self.is_transpose
        features, voxels = _pool_windows(input._F, *layer, input._rows, coordinates, input._manager)
        return SparseTensor._on(features, voxels, input._manager)

    def extra_repr(self) -> str:
        kernel = self.kernel_generator
        steps = f"stride={kernel.kernel_stride}, dilation={kernel.kernel_dilation}"
        return f"kernel_size={kernel.kernel_size}, {steps}"


class _LocalPooling(MinkowskiPoolingBase):
    _mode: PoolingMode

    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, False, self._mode, dimension)


class MinkowskiSumPooling(_LocalPooling):
    """The sum of the voxels in each window."""

    _mode = PoolingMode.LOCAL_SUM_POOLING


class MinkowskiAvgPooling(_LocalPooling):
    """The mean of the voxels that are present in each window."""

    _mode = PoolingMode.LOCAL_AVG_POOLING


class MinkowskiMaxPooling(_LocalPooling):
    """The maximum of each window. On a tie the gradient goes to the lowest offset."""

    _mode = PoolingMode.LOCAL_MAX_POOLING


class MinkowskiPoolingTranspose(MinkowskiPoolingBase):
    """Adds each input to the outputs in its window, which are those of a transposed convolution.

    It never divides, though its `pooling_mode` is the average's, as in MinkowskiEngine.
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, True, dimension=dimension)
        self.kernel_generator.expand_coordinates |= bool(expand_coordinates)


class MinkowskiLocalPoolingFunction:
    """Pools bare features. It sets an `out_coordinate_map_key` that is not set yet."""

    _transposed = False

    @classmethod
    def apply(
        cls,
        input_features: torch.Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None,
        coordinate_manager: CoordinateManager,
    ) -> torch.Tensor:
        source = coordinate_manager._store.voxels(in_coordinate_map_key)
        layer = pooling_mode, kernel_generator, cls._transposed
        return _pool_windows(input_features, *layer, source, out_coordinate_map_key, coordinate_manager)[0]


class MinkowskiLocalPoolingTransposeFunction(MinkowskiLocalPoolingFunction):
    _transposed = True


def _pool_items(
    features: torch.Tensor,
    mode: PoolingMode,
    source: VoxelSet | PointSet,
    target: Target,
    manager: CoordinateManager,
) -> tuple[torch.Tensor, VoxelSet]:
    store = manager._store
    pooled = reduce(features, source.batch_map, reduction_of(mode, "GLOBAL"))
    if target is None or (isinstance(target, CoordinateMapKey) and not target.is_key_set()):
        voxels = store.origin(source.batch_size)
        if target is not None:
            target._hold(voxels)
        return pooled, voxels
    if isinstance(target, SparseTensor):
        if target._manager is not manager:
            raise ValueError("the output coordinates belong to another coordinate manager than the input")
        voxels = target._rows
    elif isinstance(target, CoordinateMapKey):
        voxels = store.voxels(target)
    elif isinstance(target, torch.Tensor):
        voxels, _ = store.insert(target.to(source.device), (0,) * manager.D, "given#")
    else:
        raise TypeError(
            f"coordinates must be a tensor, a key or a SparseTensor, not a {type(target).__name__}"
        )
    items = RowMap.from_index(store.context, voxels.batch_map.read(), source.batch_size)
    return gather(pooled, items), voxels


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """Gives a row (b, 0..0) for each batch index up to the largest, in order. An empty item gets 0."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX) -> None:
        super().__init__()
        reduction_of(mode, "GLOBAL")
        self.pooling_mode = PoolingMode(mode)

    def forward(self, input: SparseTensor | TensorField, coordinates: Target = None) -> SparseTensor:
        """With `coordinates`, each of their rows gets its batch item's result."""
        if not isinstance(input, SparseTensor | TensorField):
            raise TypeError(
                f"{type(self).__name__} takes a SparseTensor or a TensorField, not a {type(input).__name__}"
            )
        features, voxels = _pool_items(input._F, self.pooling_mode, input._rows, coordinates, input._manager)
        return SparseTensor._on(features, voxels, input._manager)

    def extra_repr(self) -> str:
        return f"mode=PoolingMode.{self.pooling_mode.name}"


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    pass


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    """On a tie the gradient goes to the first row."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)


class MinkowskiGlobalPoolingFunction:
    """Pools the bare features of a map or a field. It sets an `out_coordinate_map_key` not yet set."""

    @staticmethod
    def apply(
        input_features: torch.Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None,
        coordinate_manager: CoordinateManager,
    ) -> torch.Tensor:
        store, key = coordinate_manager._store, in_coordinate_map_key
        # A field and its voxels can have one name, so the key's own set decides.
        field = isinstance(key._held, PointSet) or store.find(key) is None
        source = store.points(key) if field else store.voxels(key)
        return _pool_items(input_features, pooling_mode, source, out_coordinate_map_key, coordinate_manager)[
            0
        ]
