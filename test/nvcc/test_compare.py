"""Runs `kfuse compare` on the scenes of receivers.cu. usage: test_compare.py KFUSE RECEIVERS"""

import json
import os
import subprocess
import sys
import tempfile
import unittest

KFUSE, RECEIVERS = sys.argv[1:3]
STATUSES = {"same": 0, "different": 1, "varies": 3, "nothing fused": 3, "nothing received": 3}


def execute(*arguments, stdin=subprocess.DEVNULL, **variables):
    environment = {**os.environ, **variables}
    command = [KFUSE, "compare", *arguments]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, env=environment, timeout=300)


class Compare(unittest.TestCase):
    def compare(self, scene, verdict, options=("--no-times",), **settings):
        result = execute("--json", *options, RECEIVERS, scene, **settings)
        report = json.loads(result.stdout)
        self.assertEqual((report["verdict"], result.returncode), (verdict, STATUSES[verdict]), result.stdout)
        return report

    def test_it_times_a_program_and_says_why_kernels_stay(self):
        report = self.compare("mixed", "same", options=())
        self.assertEqual((report["bytes"]["copies"], report["bytes"]["copied_bytes"]), (1, 20012))
        self.assertEqual((report["launches"]["made"], report["launches"]["held"]), (39, 36))
        for times in report["times"].values():
            self.assertGreater(min(times.values()), 0)
        self.assertLess(report["times"]["warm"]["loop_seconds"], report["times"]["warm"]["process_seconds"])
        kernels = {(kernel["name"].split("(")[0], kernel["fused"]): kernel for kernel in report["kernels"]}
        self.assertEqual(kernels["through_memory", False]["runs"], 3)
        self.assertIn("effects that its arguments do not show", kernels["through_memory", False]["why"])
        self.assertIn("ended by", kernels["affine", True]["why"])
        self.assertAlmostEqual(sum(kernel["share"] for kernel in kernels.values()), 1, places=3)

    def test_it_finds_a_difference_however_the_host_receives_it(self):
        copies = {"copy": 20012, "async_copy": 4, "pageable_async_copy": 4, "rows": 12, "symbol": 4}
        for scene, size in (copies | dict.fromkeys(("pinned", "managed", "copy_to_managed"), 20012)).items():
            with self.subTest(scene):
                found = self.compare(scene, "different", FAULT="1")["bytes"]
                self.assertEqual((found["differing_sources"], found["varying_sources"]), (1, 0))
                self.assertEqual(found["first"]["through"], "copy" if scene in copies else "host memory")
                self.assertEqual((found["first"]["bytes"], found["first"]["after_launches"]), (size, 13))

    def test_it_finds_none_where_there_is_none_and_says_what_it_could_not_see(self):
        for scene in ("async_copy", "pinned"):
            with self.subTest(scene):
                self.assertIn("at other times was not", " ".join(self.compare(scene, "same")["notes"]))

    def test_it_compares_the_exit_status(self):
        ending = self.compare("status", "different", FAULT="1")["exit"]
        self.assertEqual(
            (ending["plain"], ending["other"], ending["message"]), ("status 0", "status 4", "gave up?")
        )

    def test_what_varies_by_itself_is_no_fault_and_hides_none(self):
        self.assertEqual(self.compare("varies", "varies")["bytes"]["varying_sources"], 1)
        found = self.compare("varies", "different", FAULT="1")["bytes"]
        self.assertEqual((found["varying_sources"], found["differing_sources"]), (1, 1))

    def test_it_says_when_equality_proves_nothing(self):
        self.compare("one_launch", "nothing fused")
        self.compare("no_copy", "nothing received")
        self.assertIn(
            "BLOCKING", " ".join(self.compare("copy", "nothing fused", CUDA_LAUNCH_BLOCKING="1")["notes"])
        )

    def test_each_run_reads_the_same_input(self):
        with tempfile.TemporaryFile("w+") as file:
            file.write("9\n")
            file.seek(0)
            self.assertEqual(self.compare("input", "same", stdin=file)["launches"]["made"], 9)

    def test_it_prints_text_and_leaves_no_files(self):
        with tempfile.TemporaryDirectory() as folder:
            result = execute("sh", "-c", "exit 0", TMPDIR=folder)
            self.assertEqual(os.listdir(folder), [])
        self.assertEqual(result.returncode, 3)
        for words in ("Nothing ran fused", "fused, warm", "not seen to use CUDA"):
            self.assertIn(words, result.stdout)

    def test_bad_requests_are_named(self):
        requests = {
            ("no-such-program",): "cannot run",
            ("--runs", "0", "true"): "--runs takes",
            (): "name a program",
        }
        for arguments, words in requests.items():
            result = execute(*arguments)
            self.assertEqual(result.returncode, 2)
            self.assertIn(words, result.stderr)


if __name__ == "__main__":
    if status := subprocess.run([RECEIVERS]).returncode:
        sys.exit(status)
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
