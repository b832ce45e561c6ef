#!/usr/bin/env python3
"""Holds every instruction that the PTX reader knows against ptxas's own build.

instructions.txt has the digests of that build's results, which any device must match. A GPU also runs that
build again, to compare the approximate instructions and to show which values differ; --record then writes
the digests.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import instructions
from instructions import Kernel, Line

TABLE = Path(__file__).with_name("instructions.txt")
SKIPPED = 77


def run(
    options: argparse.Namespace, kernels: list[Kernel], folder: Path, as_written: bool
) -> dict[str, bytes]:
    threads, block = instructions.THREADS, instructions.BLOCK
    buffers = {kernel.name: {"type": "u64", "count": threads * len(kernel.results)} for kernel in kernels}
    shape = {"grid": [threads // block], "block": [block]}
    job = {
        "source": "all.ptx",
        "buffers": buffers | {"work": {"type": "u8", "count": 32 * threads}},
        "launches": [{"kernel": name, "args": [name, "work", 0], **shape} for name in buffers],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "all.ptx").write_text(instructions.make_module(kernels, as_written))
    (folder / "job.json").write_text(json.dumps(job))
    command = [
        options.kfuse,
        "run",
        folder / "job.json",
        "--device",
        options.device,
        "--no-fusion",
        "--save",
        folder,
    ]
    subprocess.run(
        command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"KFUSE_CACHE_DIR": str(folder)}
    )
    return {name: (folder / f"{name}.bin").read_bytes() for name in buffers}


def digest(kernels: list[Kernel], results: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(results[kernel.name] for kernel in kernels)).hexdigest()[:8]


def words_of_the_reader(sources: Path) -> set[str]:
    """The names in the handlers' tables, and the modifiers and types that the handlers take."""
    lists = re.findall(r'KFHOST_OPERATIONS "(.*)"', (sources / "target/host/abi.h").read_text())
    for file in (sources / "frontend/ptx").glob("*.c"):
        text = file.read_text()
        if "const ptx_handler" in text:
            lists += re.findall(r'"([^"]*)",\s+lift_\w+\}', text) + re.findall(r'#define \w+ .*"(.*)"', text)
            for call in re.findall(r"(?:ptx_take|ptx_take_one|ptx_type_in|take_mode)\(r,([^()]*)\)", text):
                lists += re.findall(r'"([^"]*)"', call)
    return set(" ".join(lists).split()) - {"-"}


def gaps(options: argparse.Namespace, lines: list[Line], groups: list[list[Kernel]]) -> Iterator[str]:
    covered = {word for line in lines for form in line.forms() for word in re.split(r"[.; ]", form)}
    for word in sorted(words_of_the_reader(options.sources) - covered):
        yield f"the reader knows `{word}`, and no line has it"
    # A kernel that stayed text would be compared with itself.
    owners = [line for line, group in zip(lines, groups, strict=True) for _ in group]
    module = instructions.make_module([kernel for group in groups for kernel in group])
    printed = subprocess.check_output([options.opt, "--print", "kernels"], input=module, text=True)
    for line, text in zip(owners, printed.split("\nkernel "), strict=True):
        if ("it uses the PTX instruction" in text) != (line.mark == "t"):
            yield f"on a GPU, this is {'lifted' if line.mark == 't' else 'not lifted'}: {line.pattern}"


def faults(options: argparse.Namespace, folder: Path) -> Iterator[str]:
    lines = instructions.parse(TABLE.read_text())
    groups = instructions.make_kernels(lines)
    kernels = [kernel for group in groups for kernel in group]
    if options.sources:
        yield from gaps(options, lines, groups)
    wanted: dict[str, bytes] = {}
    if options.device != "host":
        wanted = run(options, kernels, folder / "ptxas", as_written=True)
        # One kernel that stays text would take with it all the others, with which it shares variables.
        kernels = [it for line, group in zip(lines, groups, strict=True) if line.mark != "t" for it in group]
    got = wanted | run(options, kernels, folder / "kfuse", as_written=False)
    for kernel in kernels:
        if wanted and got[kernel.name] != wanted[kernel.name]:
            yield from instructions.differences(kernel, got[kernel.name], wanted[kernel.name])
    for line, group in zip(lines, groups, strict=True):
        if options.record and line.mark != "~":
            rest = f" {line.mark} {line.pattern}\n"
            TABLE.write_text(TABLE.read_text().replace(line.digest + rest, digest(group, wanted) + rest))
        elif line.mark != "~" and digest(group, got) != line.digest:
            yield f"{group[0].name} has the digest {digest(group, got)}, not {line.digest}: {line.pattern}"
    print(
        f"{sum(len(kernel.results) for kernel in kernels)} results on each of {instructions.THREADS} inputs"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kfuse", default="build/bin/kfuse")
    parser.add_argument("--device", default="host")
    parser.add_argument(
        "--sources", type=Path, help="jit-compiler/, to check that each instruction has a line"
    )
    parser.add_argument("--opt", default="build/bin/kfuse-opt", help="needed with --sources")
    parser.add_argument("--keep", type=Path, help="a folder for the PTX and the results")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    if options.record and options.device == "host":
        parser.error("--record needs a GPU")
    devices = json.loads(subprocess.check_output([options.kfuse, "info", "--json"]))
    if not any(it["name"].startswith(options.device) and it["compute_capability"] >= 90 for it in devices):
        print("skipped: it needs a GPU of sm_90 or later")
        return SKIPPED
    with tempfile.TemporaryDirectory() as folder:
        found = list(faults(options, options.keep or Path(folder)))
    print(*found, sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
