"""The grid of cells that a module's kernels work on, and the ways to give its cells to threads.

In a kernel, the grid's extents are w, h and d, its pitch is p, and its arrays have n elements. A cell is at
x, y and z, and at index i. The index type may be unsigned, so nothing here relies on a negative coordinate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from values import Element

AXES, EXTENTS = "xyz", "whd"
Shape = tuple[int, ...]
BLOCKS: dict[int, list[Shape]] = {
    1: [(32,), (50,), (64,), (128,), (256,), (256,), (512,)],
    2: [(16, 16), (16, 16), (32, 8), (32, 4), (8, 8), (64, 2), (10, 6), (128, 1)],
    3: [(8, 8, 4), (16, 4, 4), (32, 4, 1), (4, 4, 4), (32, 2, 2), (6, 5, 3)],
}


@dataclass(frozen=True)
class Size:
    extents: Shape
    pitch: int

    @property
    def cells(self) -> int:
        return math.prod(self.extents)

    @property
    def rows(self) -> int:
        return math.prod(self.extents[1:])

    @property
    def elements(self) -> int:
        return self.pitch * self.rows


# From a size, and the blocks that a program likes for each rank, to a launch's grid and block.
Geometry = Callable[[Size, dict[int, Shape]], tuple[Shape, Shape]]


def cover(extents: Shape, block: Shape) -> Shape:
    return tuple(-(-extent // side) for extent, side in zip(extents, block, strict=True))


@dataclass(frozen=True)
class Grid:
    rank: int
    index_type: str
    pitched: bool
    reach: int  # of its stencils, at most
    elements: list[Element]  # to choose from
    habit: str  # how most of its stencils treat the edges: "guard", or one of FOLDS
    loops: bool  # whether a thread may take several cells, which is slow to analyze
    fixed: Size | None  # the size, if it is compiled in

    @property
    def axes(self) -> list[tuple[str, str]]:
        return list(zip(AXES[: self.rank], EXTENTS, strict=False))

    @property
    def size_names(self) -> list[str]:
        return [*EXTENTS[: self.rank], *"p" * self.pitched]

    def size_values(self, size: Size) -> list[int]:
        return [*size.extents, *[size.pitch] * self.pitched]

    @property
    def pitch(self) -> str:
        return "p" if self.pitched else "w"

    @property
    def strides(self) -> list[str]:
        return ["1", self.pitch, f"{self.pitch} * h"][: self.rank]

    @property
    def cells(self) -> str:
        return " * ".join(EXTENTS[: self.rank])

    @property
    def rows(self) -> str:
        return " * ".join(EXTENTS[1 : self.rank])

    @property
    def length(self) -> str:
        return " * ".join([self.pitch, *EXTENTS[1 : self.rank]])

    def index(self, coordinates: list[str]) -> str:
        x, y, z = [f"({each})" if " " in each else each for each in [*coordinates, "", ""][:3]]
        return [x, f"{y} * {self.pitch} + {x}", f"({z} * h + {y}) * {self.pitch} + {x}"][self.rank - 1]

    @property
    def own_index(self) -> str:
        return self.index(list(AXES[: self.rank]))


def plus(text: str, offset: int, unit: str = "1") -> str:
    amount = str(abs(offset)) if unit == "1" else unit if abs(offset) == 1 else f"{abs(offset)} * {unit}"
    return f"{text} {'+' if offset > 0 else '-'} {amount}" if offset else text


def fold(style: str, axis: str, extent: str, offset: int) -> str:
    """The coordinate at `offset` from a cell, brought back into the grid."""
    moved, far = plus(axis, offset), abs(offset)
    if not offset:
        return axis
    inside = f"{moved} < {extent}" if offset > 0 else f"{axis} >= {far}"
    return {
        "clamp": f"{inside} ? {moved} : {f'{extent} - 1' if offset > 0 else '0'}",
        "clamp by call": f"clamped((int){moved}, {extent})",
        "stay": f"{inside} ? {moved} : {axis}",
        "wrap": f"{inside} ? {moved} : {moved} {'-' if offset > 0 else '+'} {extent}",
        "wrap by remainder": f"({plus(f'{axis} + {extent}', offset)}) % {extent}",
        "wrap by call": f"wrapped((int){moved}, {extent})",
        "mirror": f"mirrored((int){moved}, {extent})",
    }[style]


FOLDS = ["clamp", "clamp by call", "stay", "wrap", "wrap by remainder", "wrap by call", "mirror"]


def indent(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]


def block_of(head: str, lines: list[str]) -> list[str]:
    return [head + " {", *indent(lines), "}"]


def thread_index(random: Random, axis: str) -> str:
    return random.choice(
        [f"blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}"] * 2
        + [f"threadIdx.{axis} + (Index)blockDim.{axis} * blockIdx.{axis}"]
    )


def _guard(random: Random, condition: str, body: list[str]) -> list[str]:
    return random.choice([block_of(f"if ({condition})", body), [f"if (!({condition})) return;", *body]])


def _by_axes(random: Random, grid: Grid, body: list[str]) -> tuple[list[str], Geometry]:
    """A thread for each cell, with the axes in any order."""
    order = random.choice([list(range(grid.rank))] * 5 + [random.sample(range(grid.rank), grid.rank)])
    spare = random.choice([0, 0, 0, 1])
    lines = [f"Index {AXES[axis]} = {thread_index(random, AXES[at])};" for at, axis in enumerate(order)]
    inside = " && ".join(f"{axis} < {extent}" for axis, extent in grid.axes)
    return lines + _guard(random, inside, [f"Index i = {grid.own_index};", *body]), lambda size, blocks: (
        cover(tuple(size.extents[axis] + spare for axis in order), blocks[grid.rank]),
        blocks[grid.rank],
    )


def _marching(random: Random, grid: Grid, body: list[str]) -> tuple[list[str], Geometry]:
    """A thread for each line of cells along the last axis."""
    *across, (last, depth) = grid.axes
    lines = [f"Index {axis} = {thread_index(random, axis)};" for axis, _ in across]
    loop = block_of(
        f"for (Index {last} = 0; {last} < {depth}; {last}++)", [f"Index i = {grid.own_index};", *body]
    )
    inside = " && ".join(f"{axis} < {extent}" for axis, extent in across)
    return lines + _guard(random, inside, loop), lambda size, blocks: (
        cover(size.extents[:-1], blocks[grid.rank - 1]),
        blocks[grid.rank - 1],
    )


def _block_for_row(random: Random, grid: Grid, body: list[str]) -> tuple[list[str], Geometry]:
    lines = [f"Index {axis} = blockIdx.{AXES[at]};" for at, (axis, _) in enumerate(grid.axes[1:])]
    body = [f"Index i = {grid.own_index};", *body]
    if random.random() < 0.5:
        return [*lines, "Index x = threadIdx.x;", *body], lambda size, _: (size.extents[1:], size.extents[:1])
    loop = block_of("for (Index x = threadIdx.x; x < w; x += blockDim.x)", body)
    return lines + loop, lambda size, blocks: (size.extents[1:], blocks[1])


def _strided_axes(random: Random, grid: Grid, body: list[str]) -> tuple[list[str], Geometry]:
    lines = [f"Index i = {grid.own_index};", *body]
    for axis, extent in grid.axes:
        start, step = thread_index(random, axis), f"gridDim.{axis} * blockDim.{axis}"
        lines = block_of(f"for (Index {axis} = {start}; {axis} < {extent}; {axis} += {step})", lines)
    counts = tuple(random.randint(1, 4) for _ in grid.axes)
    return lines, lambda _, blocks: (counts, blocks[grid.rank])


def _flat(random: Random, grid: Grid, body: list[str]) -> tuple[list[str], Geometry]:
    """Threads number the cells. They take one, a few, or every so many, and may stop short of the last."""
    coordinates = [
        "x = t",
        random.choice(["x = t % w, y = t / w", "y = t / w, x = t - y * w"]),
        "x = t % w, y = t / w % h, z = t / (w * h)",
    ][grid.rank - 1]
    body = [f"Index {coordinates}, i = {grid.own_index if grid.pitched else 't'};", *body]
    own, inside = thread_index(random, "x"), f"t < {grid.cells}"
    style = random.choice(
        ["one"] * 8 + ["backwards"] + ["stride", "stride", "run", "interleaved"] * 2 * grid.loops
    )
    if style == "stride":
        count = random.choice([1, 3, 8, 20])
        loop = f"for (Index t = {own}; {inside}; t += gridDim.x * blockDim.x)"
        return block_of(loop, body), lambda _, blocks: ((count,), blocks[1])
    each, short = 1, random.random() < 0.2
    if style == "one":
        lines = [f"Index t = {own};", *_guard(random, inside, body)]
    elif style == "backwards":
        backwards = [f"Index t = {grid.cells} - 1 - u;", *body]
        lines = [f"Index u = {own};", *_guard(random, f"u < {grid.cells}", backwards)]
    else:
        each = random.choice([2, 3, 4])
        run, interleaved = f"({own}) * {each} + j", f"(blockIdx.x * {each} + j) * blockDim.x + threadIdx.x"
        turn = [f"Index t = {run if style == 'run' else interleaved};", *block_of(f"if ({inside})", body)]
        lines = block_of(f"for (int j = 0; j < {each}; j++)", turn)

    def geometry(size: Size, blocks: dict[int, Shape]) -> tuple[Shape, Shape]:
        (count,) = cover((size.cells,), (blocks[1][0] * each,))
        return (max(1, count - short),), blocks[1]

    return lines, geometry


def for_each_cell(random: Random, grid: Grid, body: list[str], flat: int = 4) -> tuple[list[str], Geometry]:
    """Statements that run `body` at most once for each cell, and the launch that they need.

    `flat` weighs the ways in which threads have a single index.
    """
    ways = [_flat] * flat + [_by_axes] * (2 if grid.rank == 1 else 14)
    if grid.rank > 1 and grid.loops:
        ways += [_marching, _block_for_row, _strided_axes] * 2
    return random.choice(ways)(random, grid, body)
