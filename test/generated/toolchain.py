"""Builds a module's source in each way that is needed, and keeps each result under its inputs' hash."""

import functools
import hashlib
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from programs import Json

HERE = Path(__file__).resolve().parent


@functools.cache
def gpu_architecture(kfuse: Path) -> str | None:
    info = json.loads(subprocess.run([kfuse, "info", "--json"], check=True, capture_output=True).stdout)
    gpus = [each for each in info if each["name"] == "cuda:0"]
    return f"sm_{gpus[0]['compute_capability']}" if gpus else None


@dataclass(frozen=True)
class Toolchain:
    prefix: Path  # a build folder, or an unpacked bundle
    folder: Path  # for the results
    device: str

    @property
    def kfuse(self) -> Path:
        return self.prefix / "bin/kfuse"

    def build(self, text: str, suffix: str, *command: str | Path, language: str = ".cu") -> Path:
        """The key leaves out the compiler's path, so that results can be carried to another machine."""
        key = hashlib.sha256(repr([text, *command[1:]]).encode()).hexdigest()[:16]
        result = self.folder / f"{key}{suffix}"
        if not result.exists():
            source, partial = (self.folder / f"{key}-{os.getpid()}{each}" for each in (language, suffix))
            source.write_text(text)
            subprocess.run([*command, source, "-o", partial], check=True)
            source.unlink()
            partial.rename(result)
        return result

    def bitcode(self, source: str) -> Path:
        return self.build(source, ".bc", self.kfuse, "cc")

    def nvcc(self, text: str, output: str, *flags: str, language: str = ".cu") -> Path:
        target = gpu_architecture(self.kfuse) if self.device == "cuda" else "sm_75"
        return self.build(
            text, f".{output}", "nvcc", "-w", f"-{output}", f"-arch={target}", *flags, language=language
        )

    def ptx(self, source: str, contracts: bool) -> Path:
        return self.nvcc(source, "ptx", f"-fmad={str(contracts).lower()}")

    def request(self, source: str, form: str) -> Json:
        """Builds the source, and returns the runner's request to load it.

        Only ptxas can say how nvcc's defaults round, so nothing is contracted except from PTX on a GPU.
        """
        on_gpu = self.device == "cuda"
        kernels = re.findall(r"__global__ void (\w+)(.*?)^}", source, re.DOTALL | re.MULTILINE)
        exports = "".join(f"EXPORT({name}, {int('_sync' in text)})\n" for name, text in kernels)
        emulated = (HERE / "host_cuda.cuh").read_text() + source + exports
        flags = [
            "-O1",
            "-w",
            "-ffp-contract=off",
            "-fno-strict-aliasing",
            "-fPIC",
            "-shared",
            "-nostdlib",
            "-Wl,-Bsymbolic",
        ]
        contracts = on_gpu and form == "ptx"
        request: Json = {
            "emulated": str(self.build(emulated, ".so", "g++", *flags, language=".cpp")),
            "contracts": contracts,
        }
        if on_gpu:
            request["cubin"] = str(
                self.nvcc(self.ptx(source, contracts).read_text(), "cubin", language=".ptx")
            )
        return request | {
            "module": str(self.ptx(source, contracts) if form == "ptx" else self.bitcode(source))
        }
