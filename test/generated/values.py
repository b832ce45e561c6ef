"""Element types, and random expressions over them.

An expression combines all of its operands, so that a wrong one shows in the result. It has one meaning in
every compiler: integers are unsigned wherever they could overflow, no divisor is zero, and a float is clamped
before it becomes an integer. Kernels have two scalars to draw on: an int k of 1 to 9, and a positive float s.
"""

from dataclasses import dataclass
from random import Random


@dataclass(frozen=True)
class Element:
    name: str  # as in a job
    text: str  # as in C++
    size: int
    arithmetic: str  # the type that its values are computed in

    @property
    def is_float(self) -> bool:
        return self.name[0] == "f"

    def number(self, value: float) -> str:
        return f"{value}{'f' * (self.size == 4)}" if self.is_float else f"{int(value)}u"

    def call(self, function: str, *arguments: str) -> str:
        return f"{function}{'f' * (self.size == 4)}({', '.join(arguments)})"


U8 = Element("u8", "unsigned char", 1, "unsigned")
I16 = Element("i16", "short", 2, "unsigned")
U32 = Element("u32", "unsigned", 4, "unsigned")
I32 = Element("i32", "int", 4, "unsigned")
U64 = Element("u64", "unsigned long long", 8, "unsigned long long")
F32 = Element("f32", "float", 4, "float")
F64 = Element("f64", "double", 8, "double")
ELEMENTS = {F32: 8, U32: 4, F64: 3, I32: 2, U8: 1, I16: 1, U64: 1}  # with how often each is chosen


def convert(text: str, source: Element, target: Element) -> str:
    """An element of `source`, in the arithmetic of `target`."""
    if source.text == target.arithmetic:
        return text
    if source.is_float and not target.is_float:
        low = source.call("fmax", f"{text} * 4096", source.number(-1e6))
        return f"({target.arithmetic})(int){source.call('fmin', low, source.number(1e6))}"
    if target.is_float and not source.is_float:
        return f"(({target.arithmetic})({text} % 251) / 128)"
    return f"({target.arithmetic}){text}"


def is_large(text: str, element: Element) -> str:
    """A condition that holds for a good part of an array's elements."""
    return f"{text} > {element.number(0.125)}" if element.is_float else f"({text} & 4) != 0"


def _float_term(random: Random, element: Element, a: str) -> str:
    weight = element.number(random.choice([0.1, 0.25, 0.3, -0.4, 0.5, 0.7]))
    return random.choice(
        [a] * 5
        + [f"{weight} * {a}"] * 6
        + [f"{a} * s", f"{a} / s", f"{a} / 3", f"({a} + {weight})", f"({a} - k)"]
        + [element.call("fmax", a, weight), element.call("sqrt", element.call("fabs", a))]
    )


def _float_pair(random: Random, element: Element, a: str, b: str) -> str:
    return random.choice(
        [f"({a} + {b})"] * 9
        + [f"({a} - {b})"] * 3
        + [f"({a} * {b})", f"({a} / (1 + {element.call('fabs', b)}))"]
        + [element.call("fma", a, element.number(0.75), b)]
    )


def _integer_term(random: Random, _: Element, a: str) -> str:
    odd = random.randrange(3, 100, 2)
    return random.choice(
        [a] * 5
        + [f"{a} * {odd}u"] * 6
        + [
            f"({a} >> {random.randint(1, 3)})",
            f"({a} << k)",
            f"{a} * k",
            f"({a} + {odd}u)",
            f"({a} + ({a} == k))",
            f"{a} / {odd}u",
        ]
        + [f"{a} % (k + 200u)", f"(unsigned)((int){a} / (k + 1))", f"(unsigned)((int){a} >> 2)"]
    )


def _integer_pair(random: Random, element: Element, a: str, b: str) -> str:
    cast = f"({element.arithmetic})"
    return random.choice(
        [f"({a} + {b})"] * 8
        + [f"({a} ^ {b})", f"({a} - {b})"] * 3
        + [f"({a} * ({b} | 1))", f"({a} / ({b} % 5 + 1))", f"max({cast}({a}), {cast}({b}))"]
    )


def pair(random: Random, element: Element, a: str, b: str) -> str:
    return (_float_pair if element.is_float else _integer_pair)(random, element, a, b)


def expression(random: Random, element: Element, operands: list[str]) -> str:
    """Combines operands that are in the element's arithmetic."""
    terms = [(_float_term if element.is_float else _integer_term)(random, element, a) for a in operands]
    while len(terms) > 1:
        at = random.choice([0, random.randrange(len(terms) - 1)])
        terms[at : at + 2] = [pair(random, element, terms[at], terms[at + 1])]
    if element.is_float:
        mean = element.number(round(1.5 / (len(operands) + 1), 3))
        return random.choice([f"({terms[0]}) * {mean}"] * 3 + [f"({terms[0]}) / (s + 1)", terms[0]])
    return random.choice(
        [terms[0]] * 3 + [f"({terms[0]}) / (k + 4u)", f"({terms[0]}) / 6u", f"~({terms[0]})"]
    )
