#!/usr/bin/env python3
"""Holds kfuse's rounding of generated kernels, unfused and fused, against nvcc's own build of them.

On a GPU, that build runs beside kfuse's, through the driver alone. The host device is held against
digests.json, which --record writes on a GPU. It leaves out what only a GPU can do: approximate instructions,
and kernels that stay as text because their pairing is in doubt. It leaves out CUDA source too, whose PTX
depends on nvcc's version.
"""

import argparse
import ctypes
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import expressions
from writers import INPUTS, OUTPUTS, THREADS, Kind

DIGESTS = Path(__file__).with_name("digests.json")
KERNELS, FUSED_KERNELS, TURNS, NUMBER = 40, 4, 7, 1.37
MOST_DOUBTS = 0.3  # of kernels that are made to be hard
SKIPPED = 77


@dataclass(frozen=True)
class Flavour:
    kind: Kind
    language: str = "ptx"
    ptxas: str = ""  # options
    nvcc: str = ""

    @property
    def is_recorded(self) -> bool:
        return self.language == "ptx" and not self.kind.approximates


KINDS = {name: Kind(name) for name in ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2")}
FAST = Kind("f32", approximates=True, flushes=True)
FLAVOURS = {name: Flavour(kind) for name, kind in KINDS.items()}
FLAVOURS |= {f"{name}.cu": Flavour(kind, "cu") for name, kind in KINDS.items()}
FLAVOURS |= {
    "flushing": Flavour(Kind("f32", flushes=True)),
    "approximate": Flavour(Kind("f32", approximates=True)),
    "fast": Flavour(FAST),
    "no-fmad": Flavour(KINDS["f16"], ptxas="--fmad false"),
    "O0": Flavour(KINDS["f32"], ptxas="-O0"),
    "O1": Flavour(KINDS["f64"], ptxas="-O1"),
    "fast.cu": Flavour(FAST, "cu", nvcc="-use_fast_math"),
    "debug.cu": Flavour(KINDS["f32"], "cu", nvcc="-G"),
}


@dataclass
class Outcome:
    name: str
    expected: list[str]
    doubts: int = 0
    launches_saved: int = 0
    faults: list[str] = field(default_factory=list)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:8]


def run_cubin(cubin: Path, kind: Kind) -> list[str]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with {status}")

    def launch(name: str, *arguments: ctypes.c_uint64) -> None:
        function = ctypes.c_void_p()
        call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
        pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        call("cuLaunchKernel", function, 1, 1, 1, THREADS, 1, 1, 0, None, pointers, None)

    context, module, source, target = (
        ctypes.c_void_p(),
        ctypes.c_void_p(),
        ctypes.c_uint64(),
        ctypes.c_uint64(),
    )
    result = ctypes.create_string_buffer(OUTPUTS * THREADS * kind.bits // 8)
    size = ctypes.c_size_t(len(result))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoad", ctypes.byref(module), bytes(cubin))
    call("cuMemAlloc_v2", ctypes.byref(source), ctypes.c_size_t(INPUTS * THREADS * kind.bits // 8))
    call("cuMemAlloc_v2", ctypes.byref(target), size)
    launch("fill", source)
    digests = []
    for index in range(KERNELS):
        call("cuMemsetD8_v2", target, 0, size)
        launch(f"k{index}", source, target, ctypes.c_uint64(TURNS), ctypes.c_uint64(kind.encode(NUMBER)))
        call("cuMemcpyDtoH_v2", result, target, size)
        digests.append(digest(result.raw))
    return digests


def run_job(
    options: argparse.Namespace, ptx: Path, kind: Kind, fused: bool
) -> tuple[list[str], dict[str, Any]]:
    element, shape = f"u{kind.bits}", {"grid": [1], "block": [THREADS]}
    names = [f"k{index}" for index in range(FUSED_KERNELS if fused else KERNELS)]
    buffers = {name: {"type": element, "count": OUTPUTS * THREADS} for name in names}
    buffers["in"] = {"type": element, "count": INPUTS * THREADS}
    launches = [{"kernel": "fill", "args": ["in"], **shape}]
    launches += [
        {"kernel": name, "args": ["in", name, TURNS, kind.encode(NUMBER)], **shape} for name in names
    ]
    job = ptx.with_suffix(".json")
    job.write_text(json.dumps({"source": str(ptx), "buffers": buffers, "launches": launches}))
    command = [options.kfuse, "run", job, "--device", options.device, "--save", ptx.parent, "--json"]
    environment = os.environ | {"KFUSE_POLICY": "always", "KFUSE_CACHE_DIR": str(ptx.parent)}
    report = subprocess.check_output(command + ([] if fused else ["--no-fusion"]), env=environment)
    return [digest((ptx.parent / f"{name}.bin").read_bytes()) for name in names], json.loads(report)


def build(
    options: argparse.Namespace, flavour: Flavour, seed: int, folder: Path
) -> tuple[Path, list[str] | None]:
    """The PTX for kfuse, and on a GPU what nvcc's build computes."""
    source, ptx, cubin = (folder / f"kernels.{suffix}" for suffix in (flavour.language, "ptx", "cubin"))
    source.write_text(expressions.module(flavour.kind, flavour.language, seed, KERNELS))
    expected = None
    if options.device != "host":
        nvcc = [options.nvcc, "-w", f"-arch=sm_{options.capability}", *flavour.nvcc.split(), source]
        nvcc += ["-Xptxas", flavour.ptxas.replace(" ", "=")] if flavour.ptxas else []
        subprocess.run([*nvcc, "-cubin", "-keep", "-o", cubin], cwd=folder, check=True)
        expected = run_cubin(cubin, flavour.kind)
    with ptx.open("a") as text:
        print("// ptxas options:", flavour.ptxas, file=text)
    return ptx, expected


def find_doubts(options: argparse.Namespace, ptx: Path) -> set[int]:
    listing = subprocess.check_output([options.kfuse_opt, "--print", "kernels", ptx], text=True)
    kernels = re.split(r"^kernel k(?=\d)", listing, flags=re.MULTILINE)[1:]
    return {int(text.partition(":")[0]) for text in kernels if "how ptxas contracts" in text}


def check(options: argparse.Namespace, name: str, seed: int) -> Outcome:
    flavour, key = FLAVOURS[name], f"{name} {seed}"
    with tempfile.TemporaryDirectory() as folder:
        ptx, expected = build(options, flavour, seed, Path(folder))
        outcome = Outcome(key, expected or json.loads(DIGESTS.read_text())[key].split())
        unfused, _ = run_job(options, ptx, flavour.kind, fused=False)
        fused, report = run_job(options, ptx, flavour.kind, fused=True)
        doubts = find_doubts(options, ptx) if options.device == "host" else set()
    outcome.doubts, outcome.launches_saved = len(doubts), report["launches_recorded"] - report["launches_run"]
    for form, digests in ("unfused", unfused), ("fused", fused):
        for index, (found, wanted) in enumerate(zip(digests, outcome.expected, strict=False)):
            if found != wanted and index not in doubts:
                outcome.faults.append(f"{key}: k{index} differs {form}")
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flavours", nargs="*", help=f"of {', '.join(FLAVOURS)} (default: all)")
    parser.add_argument("--kfuse", default="build/bin/kfuse")
    parser.add_argument("--kfuse-opt", default="build/bin/kfuse-opt", help="for the host")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--device", default="host")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 2], metavar=("FIRST", "END"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    listed = json.loads(subprocess.check_output([options.kfuse, "info", "--json"]))
    devices = [device for device in listed if device["name"].startswith(options.device)]
    if not devices:
        print("skipped: it needs a GPU")
        return SKIPPED
    options.capability = devices[0]["compute_capability"]
    names = [
        name
        for name in options.flavours or FLAVOURS
        if (
            FLAVOURS[name].is_recorded
            if options.device == "host"
            else options.capability >= 90 or "bf" not in name
        )
    ]
    with ProcessPoolExecutor(options.jobs) as pool:
        pending = {
            (name, seed): pool.submit(check, options, name, seed)
            for seed in range(*options.seeds)
            for name in names
        }
        outcomes = {key: future.result() for key, future in pending.items()}
    if options.record:
        recorded = {
            it.name: " ".join(it.expected) for (name, _), it in outcomes.items() if FLAVOURS[name].is_recorded
        }
        DIGESTS.write_text(json.dumps(recorded, indent=2) + "\n")
    faults = [fault for outcome in outcomes.values() for fault in outcome.faults]
    total, doubts = KERNELS * len(outcomes), sum(outcome.doubts for outcome in outcomes.values())
    saved = sum(outcome.launches_saved for outcome in outcomes.values())
    if saved < len(outcomes):
        faults.append("too few kernels were fused")
    if doubts > MOST_DOUBTS * total:
        faults.append("too many kernels are in doubt")
    print(
        *faults,
        f"{total} kernels, {doubts} left out for doubt, {saved} fused, {len(faults)} faults",
        sep="\n",
    )
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
