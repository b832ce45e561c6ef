"""Times job files on a GPU through graph import, the shim and Python, against launches and a CUDA Graph.

Needs nvcc, CuPy and the kfuse package, whose library and headers it builds against.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from jobs import Job, dtype_of, flatten, item_size, microseconds, split, view

import kfuse

PREFIX = Path(kfuse.__file__).parent
MODES = ("stream", "graph", "import", "shim", "python block", "python replay")
SAMPLED = 1 << 18  # elements of each result that are compared
WRAPPED = ("RegisterFatBinary", "UnregisterFatBinary", "RegisterFunction")


def as_function(job: Job, launches: list[Job]) -> str:
    def spell(argument: str | float) -> str:
        if not isinstance(argument, str):
            return repr(argument)
        name, offset = split(argument)
        index, size = list(job["buffers"]).index(name), item_size(job["buffers"][name])
        return f"any_pointer{{b_[{index}].memory + {offset * size}}}"

    lines = []
    for launch in flatten(launches):
        if not launch["kernel"].isidentifier():
            sys.exit(f"{launch['kernel']!r} is not a plain kernel name")
        grid, block = (", ".join(str(int(size)) for size in launch[key]) for key in ("grid", "block"))
        shape = f"dim3({grid}), dim3({block}), {int(launch.get('shared', 0))}, s_"
        lines.append(f"{launch['kernel']}<<<{shape}>>>({', '.join(map(spell, launch['args']))});\n")
    return f"[](job_buffer *b_, cudaStream_t s_) {{\n{''.join(lines)}}}"


def build(source: Path, jobs: list[Job], folder: Path) -> None:
    """Builds `embedded`, which imports graphs, and `plain`, which knows nothing of kfuse."""
    entries = []
    for job in jobs:
        sizes = [(b["count"], item_size(b), int(b.get("scratch", 0))) for b in job["buffers"].values()]
        buffers = ", ".join(
            f"{{{int(n) * size}, {min(n, SAMPLED) * size}, {gone}}}" for n, size, gone in sizes
        )
        setup, launches = as_function(job, job.get("setup", [])), as_function(job, job["launches"])
        entries.append(f"{{{{{buffers}}}, {setup}, {launches}}}")
    main = f"int main(int, char **v_) {{ return run_jobs({{{', '.join(entries)}}}, v_); }}"
    (folder / "jobs.cu").write_text(f'#include "harness.cuh"\n{main}\n')
    (folder / "kernels.cuh").symlink_to(source)
    (folder / "lib").symlink_to(PREFIX / "lib")
    arch = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
    nvcc: list[str | Path] = ["nvcc", arch, "-O1", "-w", "-include", "kernels.cuh", "jobs.cu"]
    nvcc += ["-I", Path(__file__).resolve().parent, "-I", PREFIX / "include", "-I", source.parent]
    embed = ["-DWITH_IMPORT", "-Llib", "-lkfuse-embed", "-lkfuse-graph", "-lkfuse", "-Xlinker=-rpath=lib"]
    embed += [f"-Xlinker=--wrap=__cuda{name}" for name in WRAPPED]
    builds = [
        subprocess.Popen([*nvcc, *more], cwd=folder) for more in (["-o", "plain"], ["-o", "embedded", *embed])
    ]
    if any([process.wait() for process in builds]):
        sys.exit("nvcc failed")


def run_in_python(module: kfuse.RawModule, job: Job) -> tuple[list[Any], float, float]:
    arrays = {name: cupy.zeros(b["count"], dtype_of(b)) for name, b in job["buffers"].items()}
    scratch = [arrays[name] for name, b in job["buffers"].items() if b.get("scratch")]

    def prepare(launches: list[Job]) -> Callable[[], None]:
        calls = [
            (
                module.get_function(c["kernel"]),
                c,
                [view(arrays, a) if isinstance(a, str) else a for a in c["args"]],
            )
            for c in flatten(launches)
        ]

        def launch_all() -> None:
            for kernel, call, args in calls:
                kernel(call["grid"], call["block"], args, shared_mem=call.get("shared", 0))

        return launch_all

    prepare(job.get("setup", []))()
    launch_all = prepare(job["launches"])

    def block() -> kfuse.Region:
        with kfuse.fuse(scratch=scratch) as region:
            launch_all()
        return region

    region = block()
    results, wait = [array[:SAMPLED].get() for array in arrays.values()], cupy.cuda.runtime.deviceSynchronize
    replay = microseconds(region.replay, wait)  # It waits for the best plan, which blocks then get too.
    return results, microseconds(block, wait), replay


def check(name: str, job: Job, results: list[Any], saved: Path, index: int) -> None:
    """nvcc's own build may contract differently, and atomics add in any order."""
    for number, (buffer, result) in enumerate(zip(job["buffers"].values(), results, strict=True)):
        other = np.fromfile(saved / f"{index}-{number}", dtype_of(buffer)).astype("f8")
        if not buffer.get("scratch") and not np.allclose(result, other, 1e-3, 1e-4 * abs(other).max()):
            sys.exit(f"{name}: buffer {number} differs between Python and the mode {saved.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB", help="all with the same .cu source")
    paths = parser.parse_args().jobs
    jobs = [json.loads(path.read_text()) for path in paths]
    sources = {(path.parent / job["source"]).resolve() for path, job in zip(paths, jobs, strict=True)}
    if len(sources) > 1:
        parser.error("the jobs have different sources")
    source = sources.pop()

    with tempfile.TemporaryDirectory() as temporary:
        folder, columns = Path(temporary), []
        print("building", file=sys.stderr)
        build(source, jobs, folder)
        for mode in MODES[:4]:
            print(f"timing {mode}", file=sys.stderr)
            (folder / mode).mkdir()
            program = {"import": ["./embedded"], "shim": [str(PREFIX / "bin" / "kfuse"), "exec", "./plain"]}
            output = subprocess.check_output([*program.get(mode, ["./plain"]), mode, mode], cwd=folder)
            columns.append(list(map(float, output.split())))

        print(f"| microseconds | {' | '.join(MODES)} |\n|{' --- |' * (len(MODES) + 1)}")
        module = kfuse.RawModule(path=source)
        for index, (path, job) in enumerate(zip(paths, jobs, strict=True)):
            results, *own = run_in_python(module, job)
            for mode in MODES[:4]:
                check(path.stem, job, results, folder / mode, index)
            times = [column[index] for column in columns] + own
            print(f"| {path.stem} | {' | '.join(f'{each:.1f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
