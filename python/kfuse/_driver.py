"""The few questions that go straight to the CUDA driver."""

from __future__ import annotations

import ctypes
import functools
import os

_LIBRARY = "libcuda.so.1"
_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


@functools.cache
def _open() -> ctypes.CDLL:
    """Raises OSError, which is not cached, while no library has loaded the driver."""
    return ctypes.CDLL(_LIBRARY, os.RTLD_NOLOAD)


def is_loaded() -> bool:
    try:
        _open()
    except OSError:
        return False
    return True


def ordinal_of(pointer: int) -> int:
    """The GPU that holds the memory. Memory that the driver does not know counts as the first one's."""
    ordinal = ctypes.c_int()
    if is_loaded():
        _open().cuPointerGetAttribute(ctypes.byref(ordinal), _DEVICE_ORDINAL, ctypes.c_uint64(pointer))
    return max(ordinal.value, 0)


def is_capturing(stream: int) -> bool:
    status = ctypes.c_int()
    _open().cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
    return bool(status)
