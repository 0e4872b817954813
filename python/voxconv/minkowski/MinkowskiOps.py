"""The linear layer, joins and conversions, under the name of MinkowskiEngine's module."""

from ._common import MinkowskiModuleBase
from ._conversion import (
    MinkowskiToDenseTensor,
    MinkowskiToFeature,
    MinkowskiToSparseTensor,
    dense_coordinates,
    to_sparse,
    to_sparse_all,
)
from ._field import TensorField
from ._helpers import COORDINATE_KEY_DIFFERENT_ERROR, COORDINATE_MANAGER_DIFFERENT_ERROR
from ._key import CoordinateMapKey
from ._linear import MinkowskiLinear
from ._sparse_tensor import SparseTensor
from ._stack import (
    MinkowskiStackCat,
    MinkowskiStackMean,
    MinkowskiStackSum,
    MinkowskiStackVar,
    _sum,
    _tuple_operator,
    cat,
    mean,
    var,
)

__all__ = [
    "COORDINATE_KEY_DIFFERENT_ERROR",
    "COORDINATE_MANAGER_DIFFERENT_ERROR",
    "CoordinateMapKey",
    "MinkowskiLinear",
    "MinkowskiModuleBase",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "SparseTensor",
    "TensorField",
    "_sum",
    "_tuple_operator",
    "cat",
    "dense_coordinates",
    "mean",
    "to_sparse",
    "to_sparse_all",
    "var",
]
