"""Source that nvcc compiles, through `kfuse cc` and NVRTC. Each kernel counts from 1 in its buffer.

usage: test_dialect.py KFUSE TOOLKIT
"""

import array
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
KFUSE, TOOLKIT = (Path(each).resolve() for each in sys.argv[1:])
BITCODE = b"BC\xc0\xde"


class Dialect(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def kfuse(self, *arguments, status=0, **environment):
        environment = os.environ | {"KFUSE_CACHE_LIMIT": "0"} | environment
        done = subprocess.run(
            [KFUSE, *arguments], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def assert_counts(self, source, count, **environment):
        launch = {"kernel": "idioms", "grid": [1], "block": [1], "shared": 16, "args": ["o"]}
        job = {"source": str(source), "buffers": {"o": {"type": "f32", "count": count}}, "launches": [launch]}
        (self.folder / "job.json").write_text(json.dumps(job))
        log = self.kfuse("run", "job.json", "--device", "host", "--save", ".", **environment)
        self.assertEqual(
            list(array.array("f", (self.folder / "o.bin").read_bytes())), list(range(1, count + 1))
        )
        return log

    def test_clang_is_lenient(self):
        self.kfuse("cc", HERE / "clang.cu", "-o", "k.bc")
        self.assertEqual((self.folder / "k.bc").read_bytes()[:4], BITCODE)
        self.assert_counts("k.bc", 3)

    def test_nvcc_takes_what_clang_refuses_and_names_stay_text(self):
        odd = "it's; $(touch x) a,b `touch x`\\ é"
        (self.folder / odd).mkdir()
        (self.folder / odd / "three.h").write_text("#define THREE _PICK(1, 3)\n")
        shutil.copy(HERE / "nvcc.cu", self.folder / f"{odd}.cu")
        macros = ["-DNDEBUG", '-D_PICK(a,b)=b + 0 * sizeof "$(touch x)"', "-DFOUR=(1, 4)"]
        log = self.kfuse("cc", f"{odd}.cu", "-I", odd, *macros, "--std", "c++20", "-o", "k.bc")
        self.assertIn("nvcc compiled", log)
        self.assert_counts("k.bc", 8)
        self.assertFalse((self.folder / "x").exists())

    def test_nvcc_takes_what_would_not_load(self):
        self.assertIn("nvcc compiled", self.assert_counts(HERE / "library.cu", 4))

    def test_a_mistake_gets_both_logs(self):
        (self.folder / "wrong.cu").write_text("\n__global__ void k() { missing(); }\n")
        log = self.kfuse("cc", "wrong.cu", "-o", "k.bc", status=1)
        self.assertRegex(log, r"(?s)clang failed.*wrong.cu:2.*nvcc failed.*wrong.cu\(2\)")

    def test_nvrtc_comes_whole_from_a_toolkit_that_the_loader_does_not_know(self):
        """The loader's log must show the copy of the builtins, and no search for them."""
        own = self.folder / "toolkit"
        (own / "lib").mkdir(parents=True)
        for name in ("include", "nvvm"):
            (own / name).symlink_to(TOOLKIT / name)
        for library in TOOLKIT.glob("lib*/libnvrtc*.so.*"):
            if not (own / "lib" / library.name).exists():
                (own / "lib" / library.name).symlink_to(library)
        (self.folder / "k.cu").write_text('extern "C" __global__ void idioms(float *o) { *o = 1; }')
        log = self.assert_counts("k.cu", 1, CUDA_HOME=str(own), KFUSE_CLANG="/no/clang", LD_DEBUG="libs")
        self.assertRegex(log, f"calling init: {re.escape(str(own))}/lib/libnvrtc-builtins")
        self.assertNotIn("find library=libnvrtc", log)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
