"""Local and global pooling."""

from collections.abc import Hashable

from torch import Tensor
from torch.nn import functional

from ..._core.maps import Reduction
from ..._core.ops.rows import reduce
from ..core import ConvAlgo
from ._window import Sizes, Window
from .core import SparseConvTensor
from .modules import SparseModule

__all__ = [
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pool(Window):
    """It has the outputs of a convolution, and reads the first row of each voxel."""

    _REDUCTION: Reduction

    def __init__(
        self,
        ndim: int,
        kernel_size: Sizes = 3,
        stride: Sizes | None = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: Hashable = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(ndim, sizes, subm, indice_key, algo, record_voxel_count, name)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input)
        link = self._link(input)
        targets = link.targets()
        pooled = link.sites.pool(input._F, targets, link.shape, self._REDUCTION)
        return self._place(input._with(pooled), link, targets)


class SparseMaxPool(_Pool):
    _REDUCTION = Reduction.MAX


class SparseAvgPool(_Pool):
    """It divides by the number of voxels in the window."""

    _REDUCTION = Reduction.MEAN


class _InAxes(_Pool):
    _NDIM: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._NDIM,
            kernel_size,
            stride,
            padding,
            dilation,
            indice_key,
            False,
            algo,
            record_voxel_count,
            name,
        )


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Gives [batch_size, C], over all rows. An item with none gives 0."""

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    def forward(self, input: SparseConvTensor) -> Tensor:
        spare = input._spare_items()
        if spare < 0:
            size = input._batch_size
            raise ValueError(f"batch_size is {size}, but a row has the batch index {size - spare - 1}")
        pooled = reduce(
            input._F, input._sites().batch_map(), Reduction.MEAN if self.is_mean else Reduction.MAX
        )
        return functional.pad(pooled, (0, 0, 0, spare)) if spare else pooled


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)


class SparseMaxPool1d(_InAxes, SparseMaxPool):
    _NDIM = 1


class SparseMaxPool2d(_InAxes, SparseMaxPool):
    _NDIM = 2


class SparseMaxPool3d(_InAxes, SparseMaxPool):
    _NDIM = 3


class SparseMaxPool4d(_InAxes, SparseMaxPool):
    _NDIM = 4


class SparseAvgPool1d(_InAxes, SparseAvgPool):
    _NDIM = 1


class SparseAvgPool2d(_InAxes, SparseAvgPool):
    _NDIM = 2


class SparseAvgPool3d(_InAxes, SparseAvgPool):
    _NDIM = 3


class SparseAvgPool4d(_InAxes, SparseAvgPool):
    _NDIM = 4
