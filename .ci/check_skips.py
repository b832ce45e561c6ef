"""Fails if a suite, or a test inside one, was skipped for any reason but a missing GPU.

A test of one device is skipped on the others, which is fine if some suite ran it. A test that only a GPU can
run must say "needs a GPU". usage: check_skips.py JUNIT_FILE KFUSE
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from xml.etree import ElementTree

EXCUSE = "needs a GPU"
CMOCKA_TEST = re.compile(
    r"^\[ RUN +\] (\S+)\n(.*?)^\[ +(OK|SKIPPED|FAILED) +\] \1$", re.MULTILINE | re.DOTALL
)
# A line of unittest's or of a script's, and one of lit's.
OTHER_SKIP = re.compile(r"\bskipped\b(?!=)|^ *Unsupported")


def inner_skips(output: str, passed: set[str]) -> Iterator[str]:
    for name, said, verdict in CMOCKA_TEST.findall(output):
        if verdict == "SKIPPED" and name not in passed and EXCUSE not in said:
            yield name
    lines = [line for line in output.splitlines() if OTHER_SKIP.search(line)]
    yield from (line for line in lines if EXCUSE not in line)
    # Unless it is verbose, unittest only counts them.
    if (count := re.search(r"\(.*skipped=(\d+)", output)) and int(count[1]) > len(lines):
        yield f"{count[0]}), with no reason given"


def unexcused(suites: list[ElementTree.Element], has_gpu: bool) -> Iterator[str]:
    outputs = {suite.attrib["name"]: suite.findtext("system-out", "") for suite in suites}
    for suite in suites:
        name = suite.attrib["name"]
        siblings = "\n".join(
            text for other, text in outputs.items() if other.split(".")[0] == name.split(".")[0]
        )
        passed = {test for test, _, verdict in CMOCKA_TEST.findall(siblings) if verdict == "OK"}
        if suite.get("status") not in ("run", "fail"):
            if has_gpu or not name.endswith(".cuda"):
                yield f"{name}: {outputs[name].strip()}"
        else:
            yield from (f"{name}: {skip}" for skip in inner_skips(outputs[name], passed))


def main(junit: str, kfuse: str) -> int:
    has_gpu = (
        '"cuda:0"'
        in subprocess.run([kfuse, "info", "--json"], check=True, capture_output=True, text=True).stdout
    )
    skips = list(unexcused(ElementTree.parse(junit).findall("testcase"), has_gpu))
    for skip in skips:
        print(f"Skipped, and not for want of a GPU: {skip}")
    return int(bool(skips))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
