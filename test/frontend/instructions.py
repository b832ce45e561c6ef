"""Turns the lines of instructions.txt into PTX: a kernel for each line, and kernels of random chains.

The first threads of a kernel get every pair of corner values as their first two inputs, and the rest get
random ones. A chain feeds the results of some lines, and constants, to others, so that optimizers have work
to do. The payload of a NaN is not promised, so each one is made the same before it is stored or read as an
integer.
"""

import itertools
import random
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

THREADS, BLOCK, CORNERS, VALUES, SLOTS = 2048, 256, 40, 512, 6
CHAINS, LINKS = 24, 40
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}  # bits of exponent and fraction
POOLS = ["b16", "b32", "b64", *FLOATS, "f16x2", "bf16x2"]
TYPE = re.compile(r"\.(pred|[bus](?:8|16|32|64)(?:x2)?|b?f(?:16|32|64)(?:x2)?|tf32|e[45]m[23]x2)(?=\.|$)")
CHOICE = re.compile(r"\((?:([A-Z])=)?([^()]*,[^()]*)\)")
OPERAND = re.compile(r"<(=?)(\w+)>")


@dataclass
class Line:
    digest: str
    mark: str
    pattern: str

    def forms(self) -> Iterator[str]:
        lists = CHOICE.findall(self.pattern)
        for choices in itertools.product(*(options.split(",") for _, options in lists)):
            form = self.pattern
            for (name, _), choice in zip(lists, choices, strict=True):
                form = CHOICE.sub(choice, form, count=1).replace(f"${name or '$'}", choice)
            yield form


def parse(text: str) -> list[Line]:
    return [Line(*line.split(" ", 2)) for line in text.splitlines() if line and line[0] != "#"]


def pool_of(kind: str) -> str:
    if kind in POOLS or kind in ("pred", "lane"):
        return kind
    return "b32" if kind.endswith("x2") else f"b{max(int(kind[1:]), 16)}"


def width_of(pool: str) -> int:
    return 32 if pool.endswith("x2") or pool in ("pred", "lane") else int(pool[-2:])


def integers(bits: int, draw: random.Random) -> list[int]:
    top = 1 << bits - 1
    corners = [
        0,
        1,
        2,
        3,
        7,
        8,
        15,
        16,
        17,
        24,
        31,
        32,
        33,
        63,
        64,
        65,
        127,
        128,
        255,
        256,
        257,
        0x7FFF,
        0x8000,
    ]
    corners += [-1, -2, -3, -32, -128, -129, top, top - 1, top + 1, 0x8080808080808080, 0x7F7F7F7F7F7F7F7F]
    corners += [0xFFFF, 0x800000, 0x7FFFFF, 0x80000000, 0xFFFFFFFF, 1 << bits // 2]
    rest = [
        draw.getrandbits(draw.choice([6, bits // 2, bits, bits])) * draw.choice([1, -1])
        for _ in range(VALUES)
    ]
    return [value % (2 * top) for value in corners + rest][:VALUES]


def floats(exponent_bits: int, fraction_bits: int, draw: random.Random) -> list[int]:
    one, top = (1 << exponent_bits - 1) - 1, (1 << exponent_bits) - 1
    half, full = 1 << fraction_bits - 1, (1 << fraction_bits) - 1

    def number(sign: int, exponent: int, fraction: int) -> int:
        return (sign << exponent_bits | min(max(exponent, 0), top)) << fraction_bits | fraction & full

    signed = [(0, 0), (0, 1), (0, full), (1, 0), (one - 1, 0), (one - 1, full), (one, 0), (one, half)]
    signed += [
        (one + 1, half // 2),
        (one + 7, 0),
        (one + 15, 0),
        (min(one + 31, top - 2), 0),
        (top - 1, full),
    ]
    signed += [(min(one + 63, top - 3), 0), (top, 0), (top, half)]
    corners = [number(sign, *parts) for parts in signed for sign in (0, 1)]
    unsigned = [(top, 1), (one, 1), (1, 1), (one + 8, half + half // 2 + half // 4), (one + 15, full)]
    corners += [number(0, *parts) for parts in [*unsigned, (one - 14, 0), (one - 24, half), (one - 126, 0)]]
    for _ in range(VALUES - CORNERS):
        spread = draw.choice([3, 3, 12, 30, min(one, 160), one + 1])
        fraction = draw.getrandbits(fraction_bits) << draw.choice([0, draw.randrange(fraction_bits)])
        corners.append(number(draw.getrandbits(1), one + draw.randint(-spread, spread), fraction))
    return corners


def make_pools() -> dict[str, list[int]]:
    draw = random.Random(1)
    pools = {f"b{bits}": integers(bits, draw) for bits in (16, 32, 64)}
    pools |= {name: floats(*parts, draw) for name, parts in FLOATS.items()}
    for name in ("f16", "bf16"):
        pools[f"{name}x2"] = [low | pools[name][i * 7 % VALUES] << 16 for i, low in enumerate(pools[name])]
    return pools


def value_index(thread: int, slot: int) -> int:
    """Which value of its pool an input has."""
    if slot < 2 and thread < CORNERS**2:
        return thread // CORNERS if slot else thread % CORNERS
    mixed = ((thread + 1 + slot * THREADS) * 0x9E3779B1 % 2**32) >> 7
    mixed = (mixed * mixed % 2**32) >> 9
    return mixed % CORNERS if slot >= 2 and mixed >> 20 & 1 else mixed % VALUES


@dataclass
class Kernel:
    name: str
    keeps_payloads: bool = False  # where only two builds for one GPU are compared
    text: list[str] = field(default_factory=list)
    results: list[tuple[str, list[tuple[str, int]]]] = field(
        default_factory=list
    )  # each one's form and inputs
    loaded: dict[tuple[str, int], str] = field(default_factory=dict)
    registers: int = 0

    def register(self, pool: str) -> str:
        self.registers += 1
        return f"%{'p' if pool == 'pred' else f'b{width_of(pool)}_'}{self.registers}"

    def load(self, pool: str, slot: int) -> str:
        if (pool, slot) not in self.loaded:
            value = self.register(pool)
            if pool == "pred":
                self.text.append(f"and.b32 %t, {self.load('b32', slot)}, 1; setp.ne.b32 {value}, %t, 0;")
            elif pool == "lane":
                self.text.append(f"and.b32 {value}, {self.load('b32', slot)}, 31;")
            else:
                self.text.append(f"mov.u64 %at, {pool}_values; add.s64 %at, %at, %slot{slot};")
                self.text.append(f"ld.global.b{width_of(pool)} {value}, [%at];")
            self.loaded[pool, slot] = value
        return self.loaded[pool, slot]

    def without_payload(self, value: str, pool: str) -> str:
        result, bits = self.register(pool), width_of(pool)
        if self.keeps_payloads:
            return value
        if pool.endswith("x2"):
            halves = [self.register("b16") for _ in range(2)]
            self.text.append(f"mov.b32 {{{', '.join(halves)}}}, {value};")
            low, high = (self.without_payload(half, pool[:-2]) for half in halves)
            self.text.append(f"mov.b32 {result}, {{{low}, {high}}};")
        elif pool in FLOATS:
            magnitude, fraction_bits = (1 << bits - 1) - 1, FLOATS[pool][1]
            infinity = magnitude >> fraction_bits << fraction_bits
            self.text.append(f"and.b{bits} {result}, {value}, {magnitude};")
            self.text.append(f"setp.gt.u{bits} %q, {result}, {infinity};")
            self.text.append(f"selp.b{bits} {result}, {magnitude}, {value}, %q;")
        elif pool == "pred":
            self.text.append(f"selp.b32 {(result := self.register('b32'))}, 1, 0, {value};")
        else:
            return value
        return result

    def add(self, form: str, source: Callable[[str, int], str]) -> list[tuple[str, str, str]]:
        """Adds a form, and gives the pool, the register and the stored register of each result."""
        inputs: list[tuple[str, int]] = []
        outputs: list[tuple[str, str]] = []
        statements = []
        for statement in form.split("; "):
            types = [kind for word in statement.split() if word[0].isalpha() for kind in TYPE.findall(word)]
            while found := OPERAND.search(statement):
                pool = pool_of(types[int(found[2])] if found[2].isdigit() else found[2])
                if found[1]:
                    outputs.append((pool, self.register(pool)))
                else:
                    inputs.append((pool, len(inputs) % SLOTS))
                operand = outputs[-1][1] if found[1] else source(*inputs[-1])
                statement = statement.replace(found[0], operand, 1)
            statements.append(statement)
        self.text.append(f"{{ {'; '.join(statements)}; }}")
        results = [(pool, value, self.without_payload(value, pool)) for pool, value in outputs]
        for pool, _, stored in results:
            self.text.append(
                f"st.global.b{width_of(pool)} [%out+{8 * THREADS * len(self.results)}], {stored};"
            )
            self.results.append((f"{form}  ({'; '.join(statements)})", inputs))
        return results

    def ptx(self, as_written: bool) -> str:
        """An instruction that kfuse does not know leaves the kernel to ptxas alone."""
        count = self.registers + 1
        return "\n".join(
            [
                f".visible .entry {self.name}(.param .u64 out, .param .u64 work, .param .u32 zero) {{",
                f".reg .pred %p<{count}>; .reg .b16 %b16_<{count}>; .reg .b32 %b32_<{count}>;",
                f".reg .b64 %b64_<{count}>;",
                "pmevent 0;" if as_written else "",
                PROLOGUE,
                *self.text,
                "ret;\n}",
            ]
        )


PROLOGUE = f"""
.reg .pred %q, %never, %flag;
.reg .b32 %id, %t, %word, %b32;
.reg .b64 %at, %out, %global, %generic, %shared, %local, %wide, %b64, %slot<{SLOTS}>;
.local .align 16 .b8 stack[32];
mov.u32 %id, %ctaid.x; mov.u32 %t, %tid.x; mad.lo.u32 %id, %id, {BLOCK}, %t;
mov.u64 %shared, cells; mad.wide.u32 %shared, %t, 32, %shared; mov.u64 %local, stack;
ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out; mad.wide.u32 %out, %id, 8, %out;
ld.param.u64 %generic, [work]; mad.wide.u32 %generic, %id, 32, %generic; cvta.to.global.u64 %global, %generic;
ld.param.u32 %t, [zero]; setp.ne.u32 %never, %t, 0;
""" + "\n".join(
    f"mad.lo.u32 %t, %id, {SLOTS}, {slot}; mov.u64 %at, indices; mad.wide.u32 %at, %t, 2, %at;"
    f"ld.global.u16 %t, [%at]; mul.wide.u32 %slot{slot}, %t, 8;"
    for slot in range(SLOTS)
)


def literal(pool: str, bits: int) -> str:
    return {"f32": f"0f{bits:08X}", "f64": f"0d{bits:016X}"}.get(pool, str(bits))


def make_chain(name: str, lines: list[list[str]], pools: dict[str, list[int]]) -> Kernel:
    kernel, draw = Kernel(name), random.Random(name)
    earlier: list[tuple[str, str, str]] = []

    def source(pool: str, slot: int) -> str:
        fitting = [
            value if made == pool else stored
            for made, value, stored in earlier
            if pool != "lane"
            and (made == pool if "pred" in (made, pool) else width_of(made) == width_of(pool))
        ]
        luck = draw.random()
        if luck < 0.55 and fitting:
            return draw.choice(fitting[-3:])
        if luck < 0.75 and pool in pools:
            constant = kernel.register(pool)
            kernel.text.append(
                f"mov.b{width_of(pool)} {constant}, {literal(pool, draw.choice(pools[pool][:64]))};"
            )
            return constant
        return kernel.load(pool, slot)

    for _ in range(LINKS):
        form = draw.choice(draw.choice(lines))
        earlier += kernel.add(form, source)
    return kernel


def make_kernels(lines: list[Line]) -> list[list[Kernel]]:
    """The kernels of each line."""
    links, pools = [list(line.forms()) for line in lines if line.mark == "="], make_pools()
    kernels = []
    for number, line in enumerate(lines):
        if line.pattern == "chains":
            kernels.append([make_chain(f"chain{i}", links, pools) for i in range(CHAINS)])
            continue
        kernel = Kernel(f"line{number}", keeps_payloads=line.mark == "~")
        for form in line.forms():
            kernel.add(form, kernel.load)
        kernels.append([kernel])
    return kernels


def make_module(kernels: list[Kernel], as_written: bool = False) -> str:
    indices = [value_index(thread, slot) for thread in range(THREADS) for slot in range(SLOTS)]
    arrays = [("b64", f"{name}_values", values) for name, values in make_pools().items()]
    return "\n".join(
        [
            ".version 8.3\n.target sm_90\n.address_size 64",
            *(
                f".global .align 8 .{kind} {name}[{len(values)}] = {{{', '.join(map(str, values))}}};"
                for kind, name, values in [*arrays, ("b16", "indices", indices)]
            ),
            ".const .align 4 .b16 constants[4] = {1, -2, 3, 4};",
            f".shared .align 16 .b8 cells[{32 * BLOCK}];",
            ".func (.param .b32 y) tripled(.param .b32 x) {",
            ".reg .b32 %r; ld.param.b32 %r, [x]; mul.lo.u32 %r, %r, 3; st.param.b32 [y], %r; ret; }",
            *(kernel.ptx(as_written) for kernel in kernels),
            "",
        ]
    )


def differences(kernel: Kernel, got: bytes, wanted: bytes) -> Iterator[str]:
    """The first wrong value of each result, with the inputs that a line's kernel had for it."""
    pools, row = make_pools(), struct.Struct(f"{THREADS}Q")
    for (form, inputs), ours, theirs in zip(
        kernel.results, row.iter_unpack(got), row.iter_unpack(wanted), strict=True
    ):
        wrong = [thread for thread in range(THREADS) if ours[thread] != theirs[thread]]
        if wrong:
            at = wrong[0]
            values = " ".join(
                f"{pools.get(pool, pools['b32'])[value_index(at, slot)]:x}" for pool, slot in inputs
            )
            example = f"{values} gives {ours[at]:x}, not {theirs[at]:x}"
            yield f"{kernel.name}: {form}: {len(wrong)} differ; {example}"
