"""Kernels that are made and launched as CuPy's are."""

from __future__ import annotations

import functools
import operator
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _arrays, _native, _regions
from ._arrays import Array, Place
from ._modules import LoadedKernel, LoadedModule, Source, load_image

Dimensions = int | Sequence[int]
_NUMBERS = frozenset((int, float))


class RawModule:
    """Kernels from CUDA C++ `code`, from `image` (PTX or LLVM bitcode), or from a file of any of those.

    It is compiled for each device at the first launch there. `name_expressions` are template instances.
    """

    def __init__(
        self,
        *,
        code: str | None = None,
        image: str | bytes | None = None,
        path: str | os.PathLike[str] | None = None,
        options: Sequence[str] = (),
        name_expressions: Sequence[str] = (),
    ) -> None:
        if [code, image, path].count(None) != 2:
            raise TypeError("give exactly one of code, image and path")
        if isinstance(options, str) or isinstance(name_expressions, str):
            raise TypeError("options and name_expressions are sequences of strings, not one string")
        if path is not None and Path(path).suffix == ".cu":
            code = Path(path).read_text(encoding="utf-8")
        elif path is not None:
            image = Path(path).read_bytes()
        if code is None and (options or name_expressions):
            raise TypeError("options and name_expressions apply only to CUDA C++")
        self._image = image.encode() if isinstance(image, str) else image or b""
        file = os.fspath(path or "kernel.cu")
        self._source = None if code is None else Source(code, file, tuple(options), tuple(name_expressions))
        self._only_kernel: str | None = None
        self._loaded: dict[str, LoadedModule] = {}
        self._lock = threading.Lock()

    def get_function(self, name: str) -> Kernel:
        """`name` is a symbol, a C++ name or one of the name expressions."""
        return Kernel(self, name)

    def _load(self, device: str) -> LoadedModule:
        with self._lock:
            if device not in self._loaded:
                source = self._source
                self._loaded[device] = (
                    source.load(device, self._only_kernel) if source else load_image(self._image, device)
                )
            return self._loaded[device]


def _dimensions(what: str, value: Dimensions) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    if not 1 <= len(sizes) <= 3 or min(sizes) < 0 or max(sizes) >> 32:
        raise ValueError(f"the {what} must be one to three sizes from 0 to 2**32 - 1, not {value}")
    return (*sizes, 1, 1)[:3]


@functools.lru_cache(1024)
def _shape(grid: Dimensions, block: Dimensions, shared: int) -> _native.Range:
    return _native.Range(
        _dimensions("grid", grid), _dimensions("block", block), _dimensions("shared memory", [shared])[0]
    )


def _agree(places: set[Place], stream: Any) -> Place:
    """The stream that is current in the arrays' libraries, on a GPU if any array is on one."""
    device = min((place.device for place in places), default=_regions.current_device())  # "cuda" < "host"
    if not device:
        raise ValueError("no argument is an array, so there is no telling where to run")
    if stream is not None:
        handle = _arrays.stream_handle(stream)
        return Place(device, lambda: handle)
    stating = {place.current_stream(): place.current_stream for place in places if place.current_stream}
    if len(stating) > 1:
        raise ValueError("the arrays' libraries have different current streams: make one current in all")
    return Place(device, stating.popitem()[1] if stating else None)


class Kernel:
    """A kernel of a RawModule. It runs where its arrays are, on their library's current stream."""

    def __init__(self, module: RawModule, name: str) -> None:
        self.module, self.name = module, name
        self._loaded: dict[str, LoadedKernel] = {}

    def compile(self, device: str) -> None:
        """Loads the kernel now rather than at its first launch. `device` is "host" or "cuda:N"."""
        if device not in self._loaded:
            self._loaded[device] = self.module._load(device).kernel(self.name)

    def __call__(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Any = None,
    ) -> None:
        """Launches the kernel, or records the launch inside a fuse() block."""
        shape = _shape(
            tuple(grid) if isinstance(grid, list) else grid,
            tuple(block) if isinstance(block, list) else block,
            shared_mem,
        )
        if not isinstance(args, (tuple, list)):
            raise TypeError(f"{self.name}: the arguments must be a tuple, not {type(args).__name__}")
        found: list[Array | None] = []
        pieces: list[bytes] = []
        places: set[Place] = set()
        progress: list[Any] | None = found  # Its length is the index of the argument in hand.
        try:
            for value in args:
                found.append(array := None if type(value) in _NUMBERS else _arrays.read(value))
                if array:
                    places.add(array.place)
            progress = None
            place = places.pop() if len(places) == 1 and stream is None else _agree(places, stream)
            self.compile(place.device)
            kernel, queue = self._loaded[place.device], _regions.choose_queue(place)
            if len(args) != len(kernel.parameters):
                raise TypeError(f"the kernel takes {len(kernel.parameters)} arguments, but got {len(args)}")
            progress = pieces
            for parameter, value, array in zip(kernel.parameters, args, found, strict=True):
                if array and parameter.may_be_pointer:
                    pieces.append(parameter.padding + parameter.pack_array(_regions.admit(array, queue)))
                else:
                    pieces.append(parameter.padding + parameter.pack_value(value))
        except (TypeError, ValueError, OverflowError) as error:
            where = self.name if progress is None else f"{self.name}, argument {len(progress)}"
            plain = next(kind for kind in (TypeError, ValueError, OverflowError) if isinstance(error, kind))
            raise plain(f"{where}: {error}") from None
        launch = _regions.Launch(kernel, shape, b"".join(pieces))
        _regions.launch(queue, place, launch, [*filter(None, found)], set() if stream is None else places)


class RawKernel(Kernel):
    """The kernel `name` of CUDA C++ `code`. The name may be a template instance, such as "scale<float>"."""

    def __init__(self, code: str, name: str, options: Sequence[str] = ()) -> None:
        super().__init__(RawModule(code=code, options=options, name_expressions=[name] * ("<" in name)), name)
        self.module._only_kernel = name


def adopt(kernel: Any) -> RawKernel:
    """A kfuse kernel from a cupy.RawKernel's source, with the options and headers that CuPy would use."""
    if not getattr(kernel, "code", None):
        raise TypeError("adopt takes a cupy.RawKernel that was made from source code")
    if kernel.enable_cooperative_groups:
        raise ValueError(f"{kernel.name} needs a cooperative launch, which does not fuse")
    from cupy._core.core import assemble_cupy_compiler_options

    # CuPy flushes denormals in every kernel that it compiles.
    options = (*assemble_cupy_compiler_options(tuple(kernel.options)), "-ftz=true")
    return RawKernel(kernel.code, kernel.name, options)
