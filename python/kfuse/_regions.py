"""fuse() blocks, and replaying them."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import Any, NamedTuple

from . import _arrays, _driver, _native, _queues
from ._arrays import HOST, Array, Place
from ._modules import LoadedKernel
from ._queues import Queue


class ForeignWorkError(_native.Error):
    """CuPy, PyTorch or another library used the stream inside a fuse() block."""

    def __init__(self) -> None:
        super().__init__(
            "another library used the stream after the first launch of a fuse() block. "
            "The launches before that work ran, and the work itself did not: move it out of the block."
        )


class Launch(NamedTuple):
    kernel: LoadedKernel
    shape: _native.Range
    parameters: bytes

    def give_to(self, queue: Queue) -> None:
        _native.launch_packed(
            queue.handle, self.kernel.handle, self.shape, self.parameters, len(self.parameters)
        )


class Discard(NamedTuple):
    pointer: int
    size: int

    def give_to(self, queue: Queue) -> None:
        _native.discard(queue.handle, self.pointer, self.size)


class _Thread(threading.local):
    region: Region | None = None


_thread = _Thread()


def _ask_watch(question: Callable[[], None]) -> None:
    try:
        question()
    except _native.Error as error:
        if error.code == _native.INVALID_STATE:
            raise ForeignWorkError from None
        raise


def _recording_queue() -> Queue | None:
    return _thread.region._queue if _thread.region else None


def current_device() -> str:
    return queue.device if (queue := _recording_queue()) else ""


def choose_queue(place: Place) -> Queue:
    recording = _recording_queue()
    stream = place.current_stream() if place.current_stream else recording.stream if recording else 0
    queue = _queues.find_queue(place.device, stream)
    if recording and queue is not recording:
        raise ValueError("all launches of a fuse() block must be on one device and one stream")
    return queue


def admit(array: Array, queue: Queue) -> Array:
    """Checks the array's device, and reads it through DLPack if that is still to do."""
    if array.place.device != queue.device:
        raise ValueError(f"the arrays are on different devices: {array.place.device} and {queue.device}")
    if array.dtype:
        return array
    # The producer may make the stream wait for its own, which is no foreign work.
    watch = queue.watch if queue is _recording_queue() else None
    if watch:
        _ask_watch(watch.check)
        watch.stop()
    try:
        _arrays.export(array, None if queue.on_host else queue.stream)
    finally:
        if watch:
            watch.start()
    return array


def launch(queue: Queue, place: Place, call: Launch, arrays: list[Array], elsewhere: set[Place]) -> None:
    """`elsewhere` are the places of arrays that may be on other streams than the queue's."""
    if _thread.region:
        _thread.region._record(queue, place, call, arrays)
        _thread.region._elsewhere |= elsewhere
        return
    followers = queue.after_arrays(elsewhere) if elsewhere else []
    with queue.lock:
        call.give_to(queue)
        queue.keep_until_done((call, arrays))
        if any(array.capsule for array in arrays):
            queue.finish_for_producers()
    queue.before(followers)


def _read(value: Any, queue: Queue) -> Array:
    if not (array := _arrays.read(value)):
        raise TypeError(f"expected an array, but got {type(value).__name__}")
    return admit(array, queue)


def discard(*arrays: Any) -> None:
    """Says that nobody needs the arrays' contents from this point of the block on."""
    if _thread.region and (queue := _recording_queue()):
        for value in arrays:
            array = _read(value, queue)
            _thread.region._add(queue, Discard(array.pointer, array.size), [array])


def _destroy(sequence: int, arrays: list[Array]) -> None:
    _native.sequence_destroy(sequence)
    arrays.clear()


class Region:
    """What fuse() returns. It can be replayed after the block, and keeps the arrays alive for that."""

    def __init__(self, scratch: Iterable[Any], require: bool, only_kfuse: bool) -> None:
        self.launches_recorded = 0
        self.launches_run = 0
        """The kernels that the device got for the block."""
        self._scratch = tuple(scratch)
        self._flags = _native.FUSION_REQUIRE if require else 0
        self._steps: list[Launch | Discard] = []
        self._arrays: list[Array] = []
        self._places: set[Place] = set()  # those of the arrays that have a stream
        self._elsewhere: set[Place] = set()  # of these, the ones that may not be on the region's
        self._exported: list[Array] = []
        self._storages: list[tuple[Any, int]] = []
        self._queue: Queue | None = None  # while it records
        self._device, self._stream = "", 0  # where it last ran
        self._current_stream: Callable[[], int] = int
        self._entered = self._completed = self._is_replayable = False
        self._sequence = 0
        self._left_out = ""  # work of the block that is not among its steps
        self._is_vouched_for = only_kfuse
        self._is_tallied = False
        self._untallied_because = "CUDA was not loaded when the block began"

    def __enter__(self) -> Region:
        if _thread.region or self._entered:
            raise _native.Error(
                "fuse() blocks do not nest, and each is entered once; use replay() to run it again"
            )
        _thread.region, self._entered = self, True
        # No stream is known before the first launch, and a watch would take the work away.
        if _driver.is_loaded():
            try:
                _native.tally()[0]()
                self._is_tallied = True
            except (_native.Error, OSError) as error:
                self._untallied_because = str(error)
        return self

    def _start(self, queue: Queue, place: Place) -> None:
        queue.lock.acquire()
        try:
            queue.set_recording(True)
            if queue.watch:
                queue.watch.start()
        except BaseException:
            queue.set_recording(False)
            queue.lock.release()
            raise
        self._queue, self._device, self._stream = queue, queue.device, queue.stream
        self._current_stream = place.current_stream or functools.partial(int, queue.stream)
        _native.fusion_start(queue.handle)

    def _record(self, queue: Queue, place: Place, call: Launch, arrays: list[Array]) -> None:
        if not self._queue:
            self._start(queue, place)
        elif queue.watch:
            _ask_watch(queue.watch.check)
        self._add(queue, call, arrays)
        self.launches_recorded += 1

    def _add(self, queue: Queue, step: Launch | Discard, arrays: list[Array]) -> None:
        step.give_to(queue)
        self._steps.append(step)
        self._arrays += arrays

    def _complete(self, queue: Queue, error: BaseException | None) -> None:
        """Whatever goes wrong, the recorded launches run, as they would have outside a block."""
        followers: list[Queue] = []
        try:
            try:
                if not error:
                    discard(*self._scratch)
            finally:
                if queue.watch:
                    try:
                        _ask_watch(queue.watch.stop)
                    finally:
                        followers = queue.after_arrays(self._elsewhere)
            # Some uses of a captured stream are refused before the watch sees them.
            if error and queue.watch and not isinstance(error, _native.Error) and "captur" in str(error):
                raise ForeignWorkError from error
            if not error:
                _native.fusion_complete(queue.handle, self._flags)
                self._completed = True
        finally:
            if not self._completed:
                _native.fusion_cancel(queue.handle)
            queue.before(followers)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._is_tallied and (call := _native.tally()[1]()):
            self._left_out = self._left_out or f"another library's {call.decode()}"
        if not (queue := self._queue):
            _thread.region, self._completed = None, not error
            if self._flags & _native.FUSION_REQUIRE and not error:
                raise _native.Error(
                    "fusion was required, but the block launched no kfuse kernel", _native.NOT_FUSED
                )
            return
        before = _native.queue_get_statistics(queue.handle).launches_run
        try:
            self._complete(queue, error)
        finally:
            _thread.region, self._scratch, self._queue = None, (), None
            try:
                self.launches_run = _native.queue_get_statistics(queue.handle).launches_run - before
                queue.keep_until_done((self._steps, self._arrays[:]))
                if any(array.capsule for array in self._arrays):
                    queue.finish_for_producers()
            finally:
                queue.set_recording(False)
                queue.lock.release()

    def _finished(self) -> Queue:
        """Makes the sequence at first need, so that a block that is never replayed does not pay for one."""
        if _recording_queue():
            raise _native.Error("a region cannot be used inside a fuse() block that has launches")
        if not self._completed or not self._device:
            raise _native.Error("the block is empty, or did not end normally")
        queue = _queues.find_queue(self._device, self._stream)
        if self._sequence:
            return queue
        with queue.lock:
            _native.fusion_start(queue.handle)
            try:
                for step in self._steps:
                    step.give_to(queue)
                self._sequence = _native.create(_native.fusion_finish, queue.handle, self._flags)
            except BaseException:
                _native.fusion_abandon(queue.handle)
                raise
        destroy = functools.partial(_destroy, self._sequence, self._arrays)
        weakref.finalize(self, _queues.release, destroy).atexit = False
        self._note_arrays()
        return queue

    def _note_arrays(self) -> None:
        """Works out once what each replay must look at."""
        self._places = {array.place for array in self._arrays if array.place.current_stream}
        self._elsewhere = {
            place for place in self._places if place.current_stream is not self._current_stream
        }
        exported = [array for array in self._arrays if array.capsule and self._device != HOST]
        self._exported = list({id(array.owner): array for array in exported}.values())
        self._storages = list({array.storage for array in self._arrays if array.storage})

    def _check_replay(self) -> None:
        self._finished()
        if self._left_out:
            raise _native.Error(
                f"the block cannot be replayed, since a replay would leave out {self._left_out}: "
                "move that work out of the block"
            )
        if not self._is_tallied and not self._is_vouched_for and self._device != HOST:
            raise _native.Error(
                "the block cannot be replayed, since kfuse could not watch it for other libraries' work, "
                f"which a replay would leave out: {self._untallied_because}. "
                "If the block has no such work, say so with fuse(only_kfuse=True)"
            )
        self._is_replayable = True

    def replay(self, stream: Any = None) -> None:
        """Runs the block again, on `stream` or else the current one. Two replays must not overlap."""
        if not self._is_replayable or _queues.recording:
            self._check_replay()
        if _thread.region:
            _thread.region._left_out = "the replay of another region"
        for storage, address in self._storages:
            if storage.data_ptr() != address:
                raise _native.Error("a tensor of the region has been resized, which moved its memory")
        handle = self._current_stream() if stream is None else _arrays.stream_handle(stream)
        queue, self._stream = _queues.find_queue(self._device, handle), handle
        for array in self._exported:
            _arrays.ask_producer(array, queue.stream)
        elsewhere = self._elsewhere if stream is None else self._places
        followers = queue.after_arrays(elsewhere) if elsewhere else None
        with queue.lock:
            if status := _native.sequence_replay(self._sequence, queue.handle):
                raise _native.take_error(status)
        if followers:
            queue.before(followers)
        if self._exported:
            queue.finish_for_producers()
        if queue.on_host:
            _native.queue_wait(queue.handle)

    def rebind(self, *pairs: tuple[Any, Any]) -> None:
        """Makes later replays use each pair's second array in place of its first, all at once."""
        queue = self._finished()
        old, new = ([_read(pair[side], queue) for pair in pairs] for side in (0, 1))

        def is_replaced(used: Array, by: list[Array]) -> bool:
            return any(0 <= used.pointer - array.pointer < array.size for array in by)

        for before, after in zip(old, new, strict=True):
            if (before.dtype, before.size) != (after.dtype, after.size) or after.read_only > before.read_only:
                raise ValueError("an array's replacement must have its dtype and size, and be as writable")
            if not any(is_replaced(used, [before]) for used in self._arrays):
                raise ValueError("the region does not use an array that is to be replaced")
        words = ctypes.c_size_t * len(pairs)
        starts = (words(*(array.pointer for array in side)) for side in (old, new))
        with queue.lock:
            _native.sequence_rebind(
                self._sequence, len(pairs), *starts, words(*(array.size for array in old))
            )
            queue.keep_until_done(self._arrays[:])
            self._arrays[:] = [used for used in self._arrays if not is_replaced(used, old)] + new
        self._note_arrays()

    def set_argument(self, launch: int, parameter: int, value: Any) -> None:
        """Changes a scalar for later replays. Launches are counted from 0, without those of an empty grid."""
        queue = self._finished()
        launches = [step for step in self._steps if isinstance(step, Launch) and all(step.shape.grid)]
        if not 0 <= launch < len(launches) or not 0 <= parameter < len(launches[launch].kernel.parameters):
            raise IndexError(f"the region has no launch {launch} with a parameter {parameter}")
        packed = launches[launch].kernel.parameters[parameter].pack_value(value)
        argument = _native.Argument(packed, len(packed), _native.VALUE_BYTES)
        with queue.lock:
            _native.sequence_set_argument(self._sequence, launch, parameter, argument)

    def report(self) -> str:
        """What was fused, where each array lives, and why no more was fused."""
        with self._finished().lock:
            report = _native.create(_native.sequence_report, self._sequence)
        text: str = _native.Report.from_address(report).text.decode(errors="replace")
        _native.report_free(report)
        return text


def fuse(*, scratch: Iterable[Any] = (), require: bool = False, only_kfuse: bool = False) -> Region:
    """A `with` block whose launches are recorded, and run fused at its end.

    Nobody needs the contents of the `scratch` arrays after the block. With `require`, a block that does not
    become one kernel runs unfused and raises Error with the reason. `only_kfuse` vouches that no other
    library queues work in the block, so that it can be replayed even if kfuse could not watch it.
    """
    if _arrays.read(scratch):
        raise TypeError("scratch is a list of arrays, not one array")
    return Region(scratch, require, only_kfuse)
