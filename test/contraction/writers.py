"""Spells the statements of expressions.py as PTX and as CUDA C++.

Each kernel takes (in, out, turns, bits of a number), and thread i works on column i of both arrays.
A store adds its bits to what is there, so that every turn of a loop shows, and any NaN counts as zero.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

THREADS, INPUTS, OUTPUTS = 256, 4, 4
ORDINARY_THREADS = 160  # the others get any exponent, so that products overflow and become subnormal
HASH = 0x9E3779B97F4A7C15
TABLE = (1.3, -0.7)


@dataclass(frozen=True)
class Kind:
    name: str
    approximates: bool = False  # divisions and roots
    flushes: bool = False

    @property
    def lanes(self) -> int:
        return 2 if self.name.endswith("x2") else 1

    @property
    def lane(self) -> str:
        return self.name.removesuffix("x2")

    @property
    def bits(self) -> int:
        return int(self.lane[-2:]) * self.lanes

    @property
    def has_library(self) -> bool:
        return self.name in ("f32", "f64")

    def encode(self, number: float) -> int:
        if self.lane == "bf16":
            word = Kind("f32").encode(number) >> 16
        else:
            word = int.from_bytes(
                struct.pack({"f16": "<e", "f32": "<f", "f64": "<d"}[self.lane], number), "little"
            )
        return word << 16 | word if self.lanes == 2 else word

    @property
    def ordinary(self) -> tuple[int, int]:
        """The bits to keep and to set for a number of either sign between 1/2 and 2."""
        half, one, sign = self.encode(0.5), self.encode(1), self.encode(-0.0)
        return sign | (2 * (one - half) - (0x10001 if self.lanes == 2 else 1)), half


class Writer(ABC):
    def __init__(self, kind: Kind) -> None:
        self.kind, self.names = kind, 0
        self.lines: list[str] = []

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    @abstractmethod
    def kernel(self, name: str) -> AbstractContextManager[None]: ...
    @abstractmethod
    def literal(self, number: float) -> str: ...
    @abstractmethod
    def fixed(self, which: int) -> str:
        """The parameter, or one of two numbers in constant memory."""

    @abstractmethod
    def load(self, row: int | str) -> str: ...
    @abstractmethod
    def load_by_quotient(self, signed: bool) -> str: ...
    @abstractmethod
    def load_by_shuffle(self) -> str: ...
    @abstractmethod
    def store(self, row: int, value: str) -> None: ...
    @abstractmethod
    def compute(self, name: str, *operands: str) -> str: ...
    @abstractmethod
    def select(self, bit: int, yes: str, no: str) -> str: ...
    @abstractmethod
    def variable(self, value: str) -> str: ...
    @abstractmethod
    def assign(self, variable: str, value: str) -> None: ...
    @abstractmethod
    def branch(self, bit: int, is_set: bool) -> AbstractContextManager[None]:
        """For the threads whose number has this bit set, or clear."""

    @abstractmethod
    def loop(self, turns: int | None, rolled: bool) -> AbstractContextManager[str]:
        """Gives a value that differs by turn. Without `turns`, the parameter says how many."""


class PtxWriter(Writer):
    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        self.b, self.size = f"b{kind.bits}", kind.bits // 8
        keep, force = kind.ordinary
        table = ", ".join(str(kind.encode(number)) for number in TABLE)
        self.emit(f".version 7.8\n.target sm_{90 if 'bf' in kind.name else 75}\n.address_size 64")
        self.emit(f".const .{self.b} table[2] = {{{table}}};")
        self.emit(f""".visible .entry fill(.param .u64 out) {{
.reg .b64 %x, %y, %at; .reg .b32 %i; .reg .{self.b} %v; .reg .pred %p;
mov.u32 %i, %tid.x; ld.param.u64 %at, [out]; cvta.to.global.u64 %at, %at;
mad.wide.u32 %at, %i, {self.size}, %at;
setp.lt.u32 %p, %i, {ORDINARY_THREADS}; cvt.u64.u32 %x, %i;""")
        for row in range(INPUTS):
            self.emit(f"""mad.lo.u64 %x, %x, {HASH}, {HASH}; shr.u64 %y, %x, 29; xor.b64 %x, %x, %y;
cvt.u{kind.bits}.u64 %v, %x; @%p and.{self.b} %v, %v, {keep}; @%p or.{self.b} %v, %v, {force};
st.global.{self.b} [%at+{row * THREADS * self.size}], %v;""")
        self.emit("ret;\n}")
        if kind.has_library:
            self.emit(f""".func (.param .{self.b} r) helper(.param .{self.b} a, .param .{self.b} b) {{
.reg .{self.b} %a, %b, %m; ld.param.{self.b} %a, [a]; ld.param.{self.b} %b, [b];
mul{self.suffix} %m, %a, %b;
sub{self.suffix} %m, %m, %a;
mul{self.suffix} %m, %m, %b;
st.param.{self.b} [r], %m; ret;\n}}""")

    @property
    def suffix(self) -> str:
        return (".ftz." if self.kind.flushes else ".") + self.kind.name

    def emit(self, *lines: str) -> None:
        self.lines += lines

    def result(self, opcode: str, *operands: str, type: str | None = None) -> str:
        name = self.fresh("%v")
        self.emit(f".reg .{type or self.b} {name};", f"{opcode} {name}, {', '.join(operands)};")
        return name

    @contextmanager
    def kernel(self, name: str) -> Iterator[None]:
        self.emit(f""".visible .entry {name}(.param .u64 in, .param .u64 out, .param .u32 turns,
.param .u{self.kind.bits} number) {{
.reg .b64 %in, %out; .reg .b32 %i, %turns; .reg .{self.b} %number;
mov.u32 %i, %tid.x; ld.param.u32 %turns, [turns]; ld.param.{self.b} %number, [number];""")
        for array in ("in", "out"):
            self.emit(f"ld.param.u64 %{array}, [{array}]; cvta.to.global.u64 %{array}, %{array};")
            self.emit(f"mad.wide.u32 %{array}, %i, {self.size}, %{array};")
        yield
        self.emit("ret;\n}")

    def literal(self, number: float) -> str:
        return self.result(f"mov.{self.b}", str(self.kind.encode(number)))

    def fixed(self, which: int) -> str:
        return self.result(f"ld.const.{self.b}", f"[table+{which * self.size}]") if which < 2 else "%number"

    def load(self, row: int | str) -> str:
        if isinstance(row, int):
            return self.result(f"ld.global.{self.b}", f"[%in+{row * THREADS * self.size}]")
        row = self.result("and.b32", row, str(INPUTS - 1), type="b32")
        address = self.result("mad.wide.u32", row, str(THREADS * self.size), "%in", type="b64")
        return self.result(f"ld.global.{self.b}", f"[{address}]")

    def load_by_quotient(self, signed: bool) -> str:
        return self.load(self.result("div.s32" if signed else "div.u32", "%i", "%turns", type="b32"))

    def load_by_shuffle(self) -> str:
        return self.load(self.result("shfl.sync.bfly.b32", "%i", "1", "31", "-1", type="b32"))

    def store(self, row: int, value: str) -> None:
        address, number = f"[%out+{row * THREADS * self.size}]", self.fresh("%p")
        if self.kind.lanes == 2:
            both = self.fresh("%p")
            self.emit(
                f".reg .pred {number}, {both};",
                f"setp.num.{self.kind.name} {number}|{both}, {value}, {value};",
            )
            self.emit(f"and.pred {number}, {number}, {both};")
        else:
            self.emit(f".reg .pred {number};", f"setp.num.{self.kind.name} {number}, {value}, {value};")
        bits = self.result(f"selp.{self.b}", value, "0", number)
        total = self.result(
            f"mad.lo.u{self.kind.bits}", self.result(f"ld.global.{self.b}", address), "3", bits
        )
        self.emit(f"st.global.{self.b} {address}, {total};")

    def compute(self, name: str, *operands: str) -> str:
        if name == "call":
            result = self.fresh("%v")
            self.emit(
                f".reg .{self.b} {result};\n{{ .param .{self.b} a; .param .{self.b} b; .param .{self.b} r;"
            )
            self.emit(f"st.param.{self.b} [a], {operands[0]}; st.param.{self.b} [b], {operands[1]};")
            self.emit(f"call.uni (r), helper, (a, b);\nld.param.{self.b} {result}, [r]; }}")
            return result
        if name in ("div", "rcp", "sqrt") and self.kind.approximates:
            name += ".full" if name == "div" and self.names % 2 else ".approx"
        elif name in ("div", "rcp", "sqrt", "fma"):
            name += ".rn"
        opcode = name + self.suffix
        return self.result(opcode.replace(".sat.ftz", ".ftz.sat"), *operands)

    def test(self, bit: int, is_set: bool) -> str:
        masked = self.result("and.b32", "%i", str(1 << bit), type="b32")
        return self.result("setp.ne.u32" if is_set else "setp.eq.u32", masked, "0", type="pred")

    def select(self, bit: int, yes: str, no: str) -> str:
        if bit:
            return self.result(f"selp.{self.b}", yes, no, self.test(bit, True))
        result = self.variable(no)
        self.emit(f"@{self.test(bit, True)} mov.{self.b} {result}, {yes};")
        return result

    def variable(self, value: str) -> str:
        return self.result(f"mov.{self.b}", value)

    def assign(self, variable: str, value: str) -> None:
        self.emit(f"mov.{self.b} {variable}, {value};")

    @contextmanager
    def branch(self, bit: int, is_set: bool) -> Iterator[None]:
        after = self.fresh("L")
        self.emit(f"@{self.test(bit, not is_set)} bra {after};")
        yield
        self.emit(f"{after}:")

    @contextmanager
    def loop(self, turns: int | None, rolled: bool) -> Iterator[str]:
        turn, top = self.result("mov.b32", "0", type="b32"), self.fresh("L")
        self.emit(f"{top}:", *(['.pragma "nounroll";'] if rolled else []))
        yield self.load(turn)
        self.emit(f"add.s32 {turn}, {turn}, 1;")
        self.emit(f"@{self.result('setp.lt.s32', turn, str(turns or '%turns'), type='pred')} bra {top};")


class CudaWriter(Writer):
    def __init__(self, kind: Kind) -> None:
        super().__init__(kind)
        types = {"f32": "float", "f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}
        keep, force = kind.ordinary
        header = {"f16": "cuda_fp16.h", "bf16": "cuda_bf16.h"}.get(kind.lane, "math.h")
        is_number = "__hbeq2(x, x)" if kind.lanes == 2 else "x == x"
        self.lines.append(f"""#include <{header}>
#include <stdint.h>
typedef {types[kind.lane]}{"2" if kind.lanes == 2 else ""} T;
typedef uint{kind.bits}_t B;
__constant__ B table[2] = {{{", ".join(f"{kind.encode(number)}u" for number in TABLE)}}};
__device__ inline T of(B bits) {{ T x; memcpy(&x, &bits, sizeof x); return x; }}
__device__ inline void put(B &to, T x) {{
  B bits;
  memcpy(&bits, &x, sizeof x);
  to = to * 3 + ({is_number} ? bits : 0);
}}
__device__ __noinline__ T helper(T a, T b) {{ return (a * b - a) * b; }}
extern "C" __global__ void fill(B *out) {{
  uint64_t x = threadIdx.x;
  for (int row = 0; row < {INPUTS}; row++) {{
    x = x * {HASH}u + {HASH}u, x ^= x >> 29;
    out[row * {THREADS} + threadIdx.x] = threadIdx.x < {ORDINARY_THREADS} ? (x & {keep}u) | {force}u : x;
  }}
}}""")

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.lines.append(head + " {")
        yield
        self.lines.append("}")

    def kernel(self, name: str) -> AbstractContextManager[None]:
        return self.block(f'extern "C" __global__ void {name}(const B *in, B *out, int turns, B number)')

    def literal(self, number: float) -> str:
        if self.kind.lanes == 2:
            return f"__float2{'half' if self.kind.lane == 'f16' else 'bfloat16'}2_rn({number}f)"
        return f"T({number})"

    def fixed(self, which: int) -> str:
        return f"of(table[{which}])" if which < 2 else "of(number)"

    def load(self, row: int | str) -> str:
        return self.variable(f"of(in[({row} & {INPUTS - 1}) * {THREADS} + threadIdx.x])")

    def load_by_quotient(self, signed: bool) -> str:
        return self.load("int(threadIdx.x - 9) / turns" if signed else "threadIdx.x / turns")

    def load_by_shuffle(self) -> str:
        return self.load("__shfl_xor_sync(~0u, threadIdx.x, 1)")

    def store(self, row: int, value: str) -> None:
        self.lines.append(f"put(out[{row * THREADS} + threadIdx.x], {value});")

    def compute(self, name: str, *operands: str) -> str:
        forms = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "neg": "-{}"}
        forms |= {"rcp": "1 / {}", "sqrt": "sqrt({})", "call": "helper({}, {})"}
        forms |= {"add.sat": "__saturatef({} + {})", "mul.sat": "__saturatef({} * {})"}
        if self.kind.has_library:
            prefix, lanes = "__f" if self.kind.name == "f32" else "__d", ""
            forms |= {"abs": "fabs({})", "fma": "fma({}, {}, {})"}
        else:
            prefix, lanes = "__h", "2" if self.kind.lanes == 2 else ""
            forms |= {"abs": f"__habs{lanes}({{}})", "fma": f"__hfma{lanes}({{}}, {{}}, {{}})"}
        forms |= {f"{base}.rn": f"{prefix}{base}{lanes}_rn({{}}, {{}})" for base in ("add", "mul")}
        return self.variable(forms[name].format(*operands))

    def select(self, bit: int, yes: str, no: str) -> str:
        return self.variable(f"threadIdx.x & {1 << bit} ? {yes} : {no}")

    def variable(self, value: str) -> str:
        name = self.fresh("v")
        self.lines.append(f"T {name} = {value};")
        return name

    def assign(self, variable: str, value: str) -> None:
        self.lines.append(f"{variable} = {value};")

    def branch(self, bit: int, is_set: bool) -> AbstractContextManager[None]:
        return self.block(f"if ({'' if is_set else '!'}(threadIdx.x & {1 << bit}))")

    @contextmanager
    def loop(self, turns: int | None, rolled: bool) -> Iterator[str]:
        turn = self.fresh("turn")
        self.lines += ["#pragma unroll 1"] if rolled else []
        with self.block(f"for (int {turn} = 0; {turn} < {turns or 'turns'}; {turn}++)"):
            yield self.load(turn)
