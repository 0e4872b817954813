"""Arrays on a context's device: the caller's own, or copies of those in host memory."""

import ctypes
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _native

Array: TypeAlias = "np.ndarray[Any, Any]"
View: TypeAlias = tuple[int, int, int, int, int]
Field: TypeAlias = tuple[str, int, int, int]

CPU = -1
_DTYPES = {"f4": 0, "f8": 1, "f2": 2, "i4": 4}  # vxc_dtype
_FIELD_TYPES = {
    "i1": 1,
    "u1": 2,
    "i2": 3,
    "u2": 4,
    "i4": 5,
    "u4": 6,
    "f4": 7,
    "f8": 8,
    "i8": 9,
    "u8": 10,
    "f2": 16,
}
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _code(dtype: "np.dtype[Any]") -> str:
    return f"{dtype.kind}{dtype.itemsize}"


class DeviceArray(NamedTuple):
    """`strides` are in bytes, and `owner` keeps the memory alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: "np.dtype[Any]"
    owner: Any

    @property
    def bytes(self) -> int:
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return last + self.dtype.itemsize if prod(self.shape) else 0

    def view(self, name: str) -> View:
        """As a vxc_tensor."""
        if len(self.shape) != 2 or _code(self.dtype) not in _DTYPES:
            raise ValueError(
                f"{name} must be a matrix of floats or int32, not {self.dtype} {list(self.shape)}"
            )
        (rows, channels), size = self.shape, self.dtype.itemsize
        if rows and channels > 1 and self.strides[1] != size:
            raise ValueError(f"the rows of {name} must have adjacent elements")
        return self.address, rows, channels, self.strides[0] // size, _DTYPES[_code(self.dtype)]

    def fields(self, columns: Sequence[str]) -> Iterator[Field]:
        """Those of a structured array, or the named columns. The library refuses type 0 if it needs it."""
        for name, (dtype, offset, *_) in (self.dtype.fields or {}).items():
            yield name, offset, _FIELD_TYPES.get(_code(dtype), 0), self.dtype.itemsize
        for index, name in enumerate(columns):
            step = self.strides[0] if self.shape[0] > 1 else self.dtype.itemsize
            yield name, index * self.strides[1], _FIELD_TYPES.get(_code(self.dtype), 0), step


def _packed_strides(shape: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) * size for axis in range(len(shape)))


def _borrowed(given: Any, on_gpu: bool) -> DeviceArray:
    """The capsule is not consumed, so it releases the memory when it goes. Stream 1 is CUDA's default one."""
    capsule = given.__dlpack__(stream=1) if on_gpu else given.__dlpack__()
    tensor = _open_capsule(capsule, b"dltensor").contents
    if tensor.code > 2 or tensor.lanes != 1:
        raise TypeError("an array must hold integers, float16, float32 or float64")
    dtype, shape = np.dtype(f"{'iuf'[tensor.code]}{tensor.bits // 8}"), tuple(tensor.shape[: tensor.ndim])
    strides = _packed_strides(shape, dtype.itemsize)
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim])
    return DeviceArray((tensor.data or 0) + tensor.byte_offset, shape, strides, dtype, capsule)


def on_host(given: Any) -> Array:
    is_foreign = hasattr(given, "__dlpack__") and not isinstance(given, np.ndarray)
    return np.from_dlpack(given) if is_foreign else np.asarray(given)


def as_int32(name: str, given: Any) -> Array:
    values = on_host(given)
    narrow = values.astype(np.int32) if values.dtype.kind in "iu" or not values.size else None
    if narrow is None or (narrow != values).any():
        raise ValueError(f"{name} must be integers that fit in int32")
    return narrow


class Memory:
    """Blocks on one device. Each has a name, and serves every later array of that name that fits it."""

    def __init__(self, device: int) -> None:
        self.device = device
        self.context = _native.context_create(str(device), device, 0, None, None, None, None, None)
        self._blocks: dict[str, tuple[_native.Block, int, int]] = {}

    def empty(self, name: str, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        kind = np.dtype(dtype)
        size = prod(shape) * kind.itemsize
        if name not in self._blocks or self._blocks[name][2] < size:
            self._blocks.pop(name, None)
            roomy = size + size // 4 + 1
            self._blocks[name] = *_native.block_create(self.context, roomy), roomy
        block, address, _ = self._blocks[name]
        return DeviceArray(address, shape, _packed_strides(shape, kind.itemsize), kind, block)

    def holds(self, given: Any) -> bool:
        """Whether it is another library's array on this device. Raises for one on another GPU."""
        if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack_device__"):
            return False
        kind, index = given.__dlpack_device__()
        if kind == _DLPACK_CUDA and index != self.device:
            raise ValueError(f"an array is on cuda:{index}, but the model is not; load it with that device")
        return bool(kind == _DLPACK_CUDA or (kind == _DLPACK_CPU and self.device == CPU))

    def take(self, name: str, given: Any) -> DeviceArray:
        if self.holds(given):
            array = _borrowed(given, self.device != CPU)
            if self.device != CPU or array.strides == _packed_strides(array.shape, array.dtype.itemsize):
                return array
        host = on_host(given)
        if host.dtype.hasobject:
            raise TypeError(f"{name} must be an array of numbers, not a {type(given).__name__} of objects")
        host = np.require(host, host.dtype.newbyteorder("="), "C")
        array = self.empty(name, host.shape, host.dtype)
        _native.block_upload(array.owner, host.ctypes.data, host.nbytes)
        return array


def fetched(array: DeviceArray, rows: int) -> Array:
    """The first rows of an array that `Memory.empty()` made."""
    host = np.empty((rows, *array.shape[1:]), array.dtype)
    _native.block_download(array.owner, host.ctypes.data, host.nbytes)
    return host
