"""Seeded kernels that leave ptxas much to contract, written as PTX or as CUDA C++.

A kernel is random three-address code in random control flow. Operands are mostly recent values, so products
have one use or several, near or far. PTX says exactly what ptxas gets, and CUDA has nvcc's shapes.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from writers import INPUTS, OUTPUTS, CudaWriter, Kind, PtxWriter, Writer

LITERALS = [1.0, -1.0, 2.0, 0.5, 0.25, -0.5, 8.0, 0.125, 16.0, 3.0, 0.1, -1.7, 0.0]
DEEPEST = 2


@dataclass
class Kernel:
    random: random.Random
    out: Writer
    values: list[str]
    unused: list[str]
    stores: int = 0
    depth: int = 0

    def operand(self) -> str:
        if self.unused and self.random.random() < 0.55:
            return self.unused.pop(self.random.randrange(len(self.unused)))
        value = self.random.choice(self.values[-5:] if self.random.random() < 0.4 else self.values)
        self.unused = [other for other in self.unused if other != value]
        return value

    def factor(self) -> str:
        choice = self.random.random()
        if choice < 0.2:
            return self.out.literal(self.random.choice(LITERALS))
        return self.out.fixed(self.random.randrange(3)) if choice < 0.3 else self.operand()

    def define(self, value: str) -> None:
        self.values.append(value)
        self.unused.append(value)

    def store(self, value: str) -> None:
        self.out.store(self.stores % OUTPUTS, value)
        self.stores += 1

    def arithmetic(self) -> None:
        weights = {"mul": 40, "add": 20, "sub": 20, "neg": 4, "abs": 1, "fma": 2, "select": 3, "exact": 2}
        if self.out.kind.has_library:
            weights |= {"div": 5, "rcp": 1, "sqrt": 1, "call": 1}
        if self.out.kind.name == "f32":
            weights["saturated"] = 1
        (name,) = self.random.choices(list(weights), list(weights.values()))
        first = self.operand()
        if name in ("neg", "abs", "rcp", "sqrt"):
            self.define(self.out.compute(name, first))
        elif name == "select":
            self.define(self.out.select(self.random.randrange(5), first, self.operand()))
        elif name == "fma":
            self.define(self.out.compute(name, first, self.factor(), self.operand()))
        else:
            if name in ("exact", "saturated"):
                name = self.random.choice(["mul", "add"]) + (".rn" if name == "exact" else ".sat")
            pair = [
                first,
                self.operand() if name in ("add", "sub") and self.random.random() < 0.9 else self.factor(),
            ]
            self.random.shuffle(pair)
            self.define(self.out.compute(name, *pair))

    @contextmanager
    def nested(self, carried: str | None) -> Iterator[None]:
        """What a branch or loop computes leaves it through memory or through `carried`."""
        outer, waiting = list(self.values), set(self.unused)
        self.depth += 1
        yield
        self.statements(self.random.randint(1, 7))
        if carried:
            self.out.assign(carried, self.operand())
        self.finish([value for value in self.unused if value not in waiting])
        self.depth -= 1
        self.values, self.unused = outer, [value for value in self.unused if value in waiting]

    def control(self) -> None:
        carried = self.out.variable(self.operand()) if self.random.random() < 0.6 else None
        if self.random.random() < 0.6:
            bit = self.random.randrange(5)
            with self.out.branch(bit, True), self.nested(carried):
                pass
            if self.random.random() < 0.3:
                with self.out.branch(bit, False), self.nested(carried):
                    pass
        else:
            turns = self.random.choice([None, None, None, 2, 5, 70])
            with self.out.loop(turns, rolled=self.random.random() < 0.3) as loaded, self.nested(carried):
                self.define(loaded)
                if carried and self.random.random() < 0.8:
                    self.define(self.out.variable(carried))
        if carried:
            self.define(carried)

    def statements(self, count: int) -> None:
        for _ in range(count):
            choice = self.random.random()
            if choice < 0.07 and self.depth < DEEPEST:
                self.control()
            elif choice < 0.1:
                self.store(self.operand())
            elif choice < 0.115:
                self.define(self.out.load_by_quotient(signed=self.random.random() < 0.5))
            elif choice < 0.13 and not self.depth:
                self.define(self.out.load_by_shuffle())
            else:
                self.arithmetic()

    def finish(self, values: list[str]) -> None:
        for value in values:
            self.store(value)


def module(kind: Kind, language: str, seed: int, count: int) -> str:
    """Has `fill`, and the kernels k0 and up, which read what it writes."""
    out = PtxWriter(kind) if language == "ptx" else CudaWriter(kind)
    for index in range(count):
        with out.kernel(f"k{index}"):
            generator = random.Random(f"{kind.name} {kind.approximates} {language} {seed} {index}")
            kernel = Kernel(generator, out, [out.load(row) for row in range(INPUTS)], [])
            kernel.statements(generator.randint(4, 30))
            kernel.finish(kernel.unused or kernel.values[-1:])
    return out.text()
