"""Reading other libraries' arrays, through the array interfaces and DLPack."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from . import _driver

HOST = "host"
_LEGACY_STREAM = 1  # how both protocols spell the default stream, which kfuse calls 0
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


class Place(NamedTuple):
    device: str
    current_stream: Callable[[], int] | None  # of the array's library, if it tells
    is_stated: bool = False  # the stream belongs to the array, so its later work must follow kfuse's


class Array:
    """An array that has only DLPack has no dtype until `export`, which needs the stream."""

    __slots__ = ("capsule", "dtype", "owner", "place", "pointer", "read_only", "size", "storage")

    def __init__(self, owner: Any, place: Place) -> None:
        self.owner, self.place = owner, place
        self.dtype = ""  # as NumPy writes it, without the byte order: "f4"
        self.capsule: object = None
        # A PyTorch tensor can be given another storage, and would then let go of this one.
        self.storage: tuple[Any, int] | None = None  # and its address
        if _is_tensor(owner):
            self.storage = (storage := owner.untyped_storage()), storage.data_ptr()

    def describe(
        self, data: tuple[int, bool], dtype: str, shape: Sequence[int], strides: Sequence[int] | None
    ) -> None:
        self.dtype, self.size = _measure(dtype, tuple(shape), strides and tuple(strides))
        self.pointer, self.read_only = data[0] or 0, data[1]


@functools.lru_cache(1024)
def _measure(dtype: str, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> tuple[str, int]:
    if dtype[0] == ">" or dtype[1] not in "biufcV":
        raise TypeError(f"a kernel cannot read an array of {dtype}")
    expected = itemsize = int(dtype[2:])
    count = math.prod(shape)
    for length, stride in zip(reversed(shape), reversed(strides or ()), strict=False):
        if count and length > 1 and stride != expected:
            raise ValueError(f"the array is not C-contiguous: its shape is {shape}, with strides {strides}")
        expected *= length
    return dtype[1:], count * itemsize


def _is_from(kind: type, library: str, name: str) -> bool:
    return library in sys.modules and issubclass(kind, getattr(sys.modules[library], name))


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.lru_cache(1024)
def _gpu_place(kind: type, ordinal: int, stated_stream: int | None) -> Place:
    device = f"cuda:{ordinal}"
    if _is_from(kind, "torch", "Tensor"):
        return Place(device, functools.partial(sys.modules["torch"]._C._cuda_getCurrentRawStream, ordinal))
    if _is_from(kind, "cupy", "ndarray"):
        current = sys.modules["cupy"].cuda.get_current_stream
        return Place(device, lambda: current(ordinal).ptr)
    if stated_stream is None:
        return Place(device, None)
    return Place(device, lambda: stream_handle(stated_stream), is_stated=True)


def _ordinal(value: Any, pointer: int) -> int:
    """The CUDA array interface does not name the device, and PyTorch is slow to do so through DLPack."""
    if _is_tensor(value):
        return int(value.get_device())
    return (
        value.__dlpack_device__()[1] if hasattr(value, "__dlpack_device__") else _driver.ordinal_of(pointer)
    )


def stream_handle(stream: Any) -> int:
    """The CUstream of an integer, or of a stream object of CuPy, PyTorch or the CUDA stream protocol."""
    if not isinstance(stream, int):
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        elif (stream := getattr(stream, "cuda_stream", getattr(stream, "ptr", None))) is None:
            raise TypeError("a stream must be an integer handle, or a CuPy or PyTorch stream")
    return 0 if stream == _LEGACY_STREAM else int(stream)


_HOST_PLACE = Place(HOST, None)


def read(value: Any) -> Array | None:
    """None for what is not an array."""
    if interface := getattr(value, "__cuda_array_interface__", None):
        kind: Any = type(value)
        array = Array(
            value, _gpu_place(kind, _ordinal(value, interface["data"][0] or 0), interface.get("stream"))
        )
    elif not hasattr(value, "__dlpack_device__"):
        return None
    elif interface := getattr(value, "__array_interface__", None):
        array = Array(value, _HOST_PLACE)
    else:
        device, ordinal = value.__dlpack_device__()
        if device not in _DLPACK_HOST + _DLPACK_CUDA:
            raise TypeError(f"the array is on a DLPack device of type {device}, neither the host nor CUDA")
        return Array(value, Place(f"cuda:{ordinal}", None) if device in _DLPACK_CUDA else _HOST_PLACE)
    if interface.get("mask") is not None:
        raise TypeError("a kernel cannot take a masked array")
    array.describe(interface["data"], interface["typestr"], interface["shape"], interface.get("strides"))
    return array


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def ask_producer(array: Array, stream: int | None) -> object:
    """The producer makes `stream`, which is None on the host, wait for the array, and returns a capsule."""
    stream = _LEGACY_STREAM if stream == 0 else stream
    try:
        return array.owner.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        return array.owner.__dlpack__(stream=stream)


def export(array: Array, stream: int | None) -> None:
    """The capsule is kept unconsumed, so it frees the tensor itself."""
    capsule = array.capsule = ask_producer(array, stream)
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(address)
        tensor, read_only = versioned.tensor, bool(versioned.flags & 3)  # read-only, or a copy
    else:
        tensor, read_only = _Tensor.from_address(address), False
    if tensor.bits % 8 or tensor.lanes != 1:
        raise TypeError("a kernel cannot take a DLPack tensor of packed elements")
    itemsize = tensor.bits // 8
    strides = tuple(itemsize * stride for stride in tensor.strides[: tensor.ndim]) if tensor.strides else None
    array.describe(
        ((tensor.data or 0) + tensor.byte_offset, read_only),
        f"<{_DLPACK_KINDS.get(tensor.code, 'V')}{itemsize}",
        tuple(tensor.shape[: tensor.ndim]),
        strides,
    )
