"""The C API, as ctypes sees it. A function that returns a kf_status raises Error instead."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent

INVALID_STATE, NOT_FUSED = 2, 8
VALUE_INTEGER, VALUE_FLOAT, VALUE_POINTER, VALUE_BYTES = range(4)
QUEUE_ENABLE_FUSION = FUSION_REQUIRE = 1


class Error(RuntimeError):
    """A failure in the kfuse library. `code` is its kf_code, and `driver_code` a CUresult or 0."""

    def __init__(self, message: str, code: int = INVALID_STATE, driver_code: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.driver_code = driver_code


class Range(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared", c_uint32),
        ("cluster", c_uint32 * 3),
        ("cooperative", c_bool),
    )


class Slot(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        ("offset", c_uint32),
        ("size", c_uint32),
        ("read", c_bool),
        ("written", c_bool),
        ("float_size", c_uint32),
    )


class Layout(ctypes.Structure):
    """Only the start of kf_layout."""

    _fields_ = (
        ("symbol", c_char_p),
        ("name", c_char_p),
        ("parameter_bytes", c_uint32),
        ("parameter_count", c_uint32),
        ("field_count", c_uint32),
        ("parameters", POINTER(Slot)),
    )


class Argument(ctypes.Structure):
    _fields_ = (("value", c_char_p), ("size", c_size_t), ("kind", c_int))


class Source(ctypes.Structure):
    _fields_ = (
        ("text", c_char_p),
        ("name", c_char_p),
        ("options", POINTER(c_char_p)),
        ("include_paths", POINTER(c_char_p)),
        ("instances", POINTER(c_char_p)),
    )


class QueueStatistics(ctypes.Structure):
    _fields_ = (("launches_queued", c_uint64), ("launches_run", c_uint64), ("regions", c_uint64))


class Report(ctypes.Structure):
    """Only the start of kf_report."""

    _fields_ = (("text", c_char_p),)


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(max((ROOT / "lib").glob(f"lib{name}.so.*"), default=f"lib{name}.so")))


def _plain(name: str, result: Any, *parameters: Any, library: str = "kfuse") -> Callable[..., Any]:
    function = _library(library)[f"kf_{name}"]
    function.restype, function.argtypes = result, parameters
    return function


_status_code = _plain("status_code", c_int, c_void_p)
_status_message = _plain("status_message", c_char_p, c_void_p)
_status_driver_code = _plain("status_driver_code", c_int, c_void_p)
_status_free = _plain("status_free", None, c_void_p)


def take_error(status: int) -> Error:
    message = _status_message(status).decode(errors="replace")
    error = Error(message, _status_code(status), _status_driver_code(status))
    _status_free(status)
    return error


def _fallible(name: str, *parameters: Any, library: str = "kfuse") -> Callable[..., None]:
    function = _plain(name, c_void_p, *parameters, library=library)

    def call(*arguments: Any) -> None:
        if status := function(*arguments):
            raise take_error(status)

    return call


def create(function: Callable[..., None], *arguments: Any) -> int:
    """Calls a function whose last parameter receives a handle, and returns that."""
    handle = c_void_p()
    function(*arguments, ctypes.byref(handle))
    return handle.value or 0


def strings(texts: tuple[str, ...]) -> ctypes.Array[c_char_p]:
    """A list that ends with NULL."""
    return (c_char_p * (len(texts) + 1))(*map(encode, texts))


def encode(text: str) -> bytes:
    if "\0" in text:
        raise ValueError("text for kfuse cannot hold a NUL character")
    return text.encode()


_P = c_void_p
version = _plain("version", c_char_p)
device_open = _fallible("device_open", c_char_p, _P)
device_wait = _fallible("device_wait", _P)
module_load = _fallible("module_load", _P, c_char_p, c_size_t, _P)
module_compile = _fallible("module_compile", _P, POINTER(Source), _P, _P)
module_unload = _fallible("module_unload", _P)
module_kernel = _fallible("module_kernel", _P, c_char_p, _P)
module_kernel_count = _plain("module_kernel_count", c_size_t, _P)
module_layout = _plain("module_layout", POINTER(Layout), _P, c_size_t)
kernel_layout = _plain("kernel_layout", POINTER(Layout), _P)
queue_wrap = _fallible("queue_wrap", _P, c_int, _P, _P)
queue_destroy = _fallible("queue_destroy", _P)
queue_after = _fallible("queue_after", _P, _P, c_size_t)
queue_wait = _fallible("queue_wait", _P)
queue_get_statistics = _plain("queue_get_statistics", QueueStatistics, _P)
launch_packed = _fallible("launch_packed", _P, _P, Range, c_char_p, c_size_t)
discard = _fallible("discard", _P, _P, c_size_t)
event_create = _fallible("event_create", _P, c_int, _P)
event_destroy = _plain("event_destroy", None, _P)
event_record = _fallible("event_record", _P, _P)
event_query = _fallible("event_query", _P, _P)
fusion_start = _fallible("fusion_start", _P)
fusion_complete = _fallible("fusion_complete", _P, c_int)
fusion_cancel = _fallible("fusion_cancel", _P)
fusion_abandon = _fallible("fusion_abandon", _P)
fusion_finish = _fallible("fusion_finish", _P, c_int, _P)
sequence_replay = _plain("sequence_replay", _P, _P, _P)  # bare, for speed
sequence_destroy = _fallible("sequence_destroy", _P)
sequence_set_argument = _fallible("sequence_set_argument", _P, c_uint32, c_uint32, Argument)
sequence_rebind = _fallible("sequence_rebind", _P, c_size_t, _P, _P, _P)
sequence_report = _fallible("sequence_report", _P, _P)
report_free = _plain("report_free", None, _P)


class Watch:
    """A kf_watch. Its library exists only in builds with CUDA."""

    def __init__(self, device: int, stream: int) -> None:
        def bind(name: str, *parameters: Any) -> Callable[..., None]:
            return _fallible(f"watch_{name}", *parameters, library="kfuse-graph")

        handle = create(bind("create", _P, _P, _P), device, stream)
        self.start, self.check, self.stop = (
            functools.partial(bind(name, _P), handle) for name in ("start", "check", "stop")
        )
        self.destroy = functools.partial(_plain("watch_destroy", None, _P, library="kfuse-graph"), handle)


@functools.cache
def tally() -> tuple[Callable[[], None], Callable[[], bytes | None]]:
    """kf_tally_start and kf_tally_stop, from the same library."""
    return _fallible("tally_start", library="kfuse-graph"), _plain(
        "tally_stop", c_char_p, library="kfuse-graph"
    )
