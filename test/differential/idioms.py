"""Other idioms, and faults that other fusers shipped. Each must keep its bits and fuse as stated."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from differ import SKIPPED, Runner, fault_in

N = 6144
Launch = dict[str, Any]
# A name, the launches, the most that the device may get, and the scratch buffers that must vanish.
Case = tuple[str, list[Launch], int, str]


def flat(kernel: str, threads: int, *arguments: Any, block: int = 128, **more: int) -> Launch:
    return {
        "kernel": kernel,
        "grid": [-(-threads // block)],
        "block": [block],
        "args": list(arguments),
        **more,
    }


def idioms() -> Iterator[Case]:
    """Each kernel runs between two plain maps."""
    middles = [
        flat("wide_index", N, "t", "u", N),
        flat("unsigned_range", N, "t", "u", N),
        flat("unrolled", N // 4, "t", "u", N),
        flat("unrolled_stride", 640, "t", "u", N),
        flat("remainder_first", N // 6, "t", "u", 6, 0),
        flat("walking", 384, "t", "u", N),
        flat("running_sum", N // 12, "t", "u", 12, N // 12),
        flat("by_width", N, "t", "u", 96, 96, N),
        flat("vector4", N // 4, "t", "u", N // 4),
        flat("pairs", N // 2, "t", "u", N // 2),
        flat("apply<Twice, 2>", N // 2, "t", "u", N),
        flat("functions", N, "t", "u", N),
        flat("checked", N, "t", "u", N, block=96),
        flat("optional", N, "t", "x", "u", N),
        flat("branches", N, "t", "u", N),
        flat("group_sum", N, "t", "u", N),
        flat("lockstep_sum", N, "t", "u", block=64),
        flat("large_shared", N, "t", "u", shared=128 * 800),
    ]
    for middle in middles:
        yield (
            middle["kernel"],
            [flat("plain", N, "x", "t", N), middle, flat("plain", N, "u", "o", N)],
            1,
            "tu",
        )
    padded = [flat("by_width", 61 * 70, source, target, 61, 80, 61 * 70) for source, target in ("xt", "to")]
    yield "padded rows", padded, 1, "t"
    product = {"kernel": "product", "grid": [2, 4], "block": [16, 16], "args": ["x", "x", "t", 64]}
    yield "epilogue", [product, flat("plain", 4096, "t", "o", 4096)], 1, "t"


def chunks() -> Iterator[Case]:
    """Each block loops over a chunk of its own, which need not be whole turns nor divide the size."""
    for kernel in ("chunked", "chunked_unsigned", "chunked_evenly", "chunked_from_zero"):
        for chunk, n in ((1024, N), (333, N - 7)):
            sizes = [n] if kernel == "chunked_evenly" else [chunk, n]
            launches = [flat(kernel, -(-n // chunk) * 128, *pair, *sizes) for pair in ("xt", "to")]
            yield f"{kernel} by {chunk}", launches, 1, "t"


def products() -> Iterator[Case]:
    """Each thread sums a tile of the matrix. Only the first size is whole tiles."""
    for tile, options, rows, columns in [
        (4, "true, false", 64, 64),
        (4, "true, false", 70, 83),
        (4, "false, false", 70, 83),
        (8, "true, true", 37, 141),
    ]:
        product = {
            "kernel": f"tiled_product<{tile}, {options}>",
            "grid": [-(-columns // (16 * tile)), -(-rows // (16 * tile))],
            "block": [16, 16],
            "args": ["x", "x", "t", rows, columns, 19],
        }
        epilogue = flat("add_bias", rows * columns, "t", "x", "o", columns, rows * columns)
        yield f"{product['kernel']} of {rows} x {columns}", [product, epilogue], 1, "t"


def faults() -> Iterator[Case]:
    """In this order, so that each meets the plan that was cached for the one before."""
    for name, target, most in [
        ("disjoint", "o", 1),
        ("equal", "x", 1),
        ("shifted", "x+1", 2),
        ("unaligned", "o+1", 1),
    ]:
        yield f"{name} buffers", [flat("plain", N, "x", "t", N), flat("plain", N, "t", target, N)], most, ""
    yield "an index that wraps", [flat("plain", N, "x", "t", N), flat("narrow", N, "t", "o", N)], 2, ""
    for block in (64, 256):
        yield (
            f"blocks of {block}",
            [flat("plain", N, "x", "t", N), flat("group_sum", N, "t", "o", N, block=block)],
            1,
            "t",
        )
    for n in range(1, 66):
        yield f"size {n}", [flat("plain", n, "x", "t", n), flat("wide_index", n, "t", "o", n)], 1, "t"
    steered = {"kernel": "steered", "grid": [2, 8], "block": [32, 8], "args": ["t+5", "x", "o", 60, 60]}
    yield (
        "neighbours past the end of a row",
        [flat("by_width", 3660, "x", "t", 60, 60, 3660), steered],
        1,
        "t",
    )
    yield (
        "turns that share memory",
        [flat("group_sum", N, "x", "t", N), flat("carried", 256, "t", "o", N)],
        2,
        "",
    )
    early = [flat("leave_early", N, "x", "t"), flat("large_shared", N, "t", "o", shared=128 * 800)]
    yield "threads that leave before a barrier", early, 2, ""
    looked_up = [flat("position", N, "x", "t", N), flat("look_up_next", N, "t", "x", "o", N)]
    yield "a stale cell as an index", looked_up, 1, "t"
    yield "printf", [flat("plain", N, "x", "t", N), flat("talkative", N, "t", "o", N)], 2, ""
    read_later = [
        flat("plain", N, "x", "t", N),
        flat("plain", N, "t", "x", N),
        flat("reverse", N, "x", "u", N),
        flat("optional", N, "u", "t", "o", N),
    ]
    yield "scratch that a later group reads", read_later, 2, ""
    yield (
        "more parameters than a launch takes",
        [flat("many_scalars", N, "o", *[0.5, k] * 4, N) for k in range(200)],
        8,
        "",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", help="the kfuse-differential program")
    parser.add_argument("source", type=Path, help="idioms.cu, compiled to bitcode or PTX")
    parser.add_argument("--device", default="host")
    options = parser.parse_args()
    # The elements past N are canaries: a stray store there differs from the unfused run.
    buffers = {name: {"type": "f32", "count": N + 64, "scratch": name in "tu"} for name in "xtuo"}
    setup = [flat("noise", N + 64, name, N + 64, seed) for seed, name in enumerate(buffers)]
    cases, failed = [*idioms(), *chunks(), *products(), *faults()], 0
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner([options.runner, options.device], 0, Path(folder))
        for name, launches, most, gone in cases:
            answer = runner.run(
                {
                    "source": str(options.source.resolve()),
                    "buffers": buffers,
                    "setup": setup,
                    "launches": launches,
                }
            )
            if "no device" in answer:
                print(f"skipped: {answer['no device']}")
                return SKIPPED
            if (
                fault_in(answer)
                or len(answer["schedules"]) > most
                or not set(gone) <= set(answer["internalized"])
            ):
                failed += 1
                print(f"{name}: {answer}")
        runner.close()
    print(f"{len(cases) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
