"""A generated kernel: its text, and what a program must know to launch it without a race.

Every store goes through WRITE, which is nothing in CUDA, and tells the reference which bytes are written.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from grids import Geometry, Grid, Size, block_of
from values import I32, U8, Element, convert


class Role(Enum):
    SOURCE = auto()  # read anywhere, so no output of the launch
    OWN_CELL = auto()  # read only where the thread then writes, so possibly an output too
    OUTPUT = auto()
    UPDATE = auto()  # read and written
    MASK = auto()  # bytes that no kernel writes
    ORDER = auto()  # a permutation of the indices that no kernel writes


NAMES = dict(zip(Role, ["in", "own", "out", "both", "mask", "order"], strict=True))


@dataclass(frozen=True)
class Pointer:
    name: str
    element: Element
    role: Role
    origin: str  # the index that the array's first element has: "0", "1", or "-n" for a pointer to its end

    def at(self, index: str) -> str:
        return {
            "0": f"{self.name}[{index}]",
            "1": f"{self.name}[({index}) + 1]",
            "-n": f"{self.name}[(long long)({index}) - (long long)n]",
        }[self.origin]

    def value(self, index: str, wanted: Element) -> str:
        return convert(self.at(index), self.element, wanted)

    def store(self, index: str, value: str) -> str:
        return f"WRITE({self.at(index)}) = {value};"

    def offset(self, size: Size) -> int:
        return {"0": 0, "1": -1, "-n": size.elements}[self.origin]


@dataclass
class Kernel:
    name: str
    kind: str
    pointers: list[Pointer]
    text: str
    geometry: Geometry
    restrict: bool
    stores_follow_values: bool  # so where it stores may depend on a rounding


@dataclass
class Draft:
    """A kernel while it is written."""

    random: Random
    grid: Grid
    name: str
    kind: str
    pointers: list[Pointer] = field(default_factory=list)
    stores_follow_values: bool = False

    def element(self) -> Element:
        return self.random.choice(self.grid.elements)

    def pointer(self, role: Role, element: Element | None = None, one_based: float = 0.07) -> Pointer:
        element = {Role.MASK: U8, Role.ORDER: I32}.get(role) or element or self.element()
        origin = self.random.choices(["0", "1", "-n"], [0.96 - one_based, one_based, 0.04])[0]
        self.pointers.append(Pointer(f"{NAMES[role]}{len(self.pointers)}", element, role, origin))
        return self.pointers[-1]

    def finish(self, lines: list[str], geometry: Geometry) -> Kernel:
        restrict = self.random.random() < 0.25
        parameters = [
            f"{'const ' * (each.role not in (Role.OUTPUT, Role.UPDATE))}{each.element.text} "
            f"*{'__restrict__ ' * restrict}{each.name}"
            for each in self.pointers
        ]
        parameters += [f"Index {name}" for name in self.grid.size_names if not self.grid.fixed]
        head = f'extern "C" __global__ void {self.name}({", ".join(parameters)}, int k, float s)'
        text = "\n".join(block_of(head, [f"const Index n = {self.grid.length};", *lines]))
        return Kernel(
            self.name, self.kind, self.pointers, text, geometry, restrict, self.stores_follow_values
        )
