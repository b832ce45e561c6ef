"""Each runner's way of skipping, as CTest records it."""

import unittest
from xml.etree.ElementTree import Element, SubElement

from check_skips import unexcused


def suite(name, output, status="run"):
    element = Element("testcase", name=name, status=status)
    SubElement(element, "system-out").text = output
    return element


def cmocka(verdict, said=""):
    return f"[ RUN      ] one\n{said}[  {verdict} ] one\n"


class Skips(unittest.TestCase):
    def test_these_fail(self):
        for each in [
            suite("python.host", "no NumPy", "notrun"),
            suite("conformance.host", cmocka("SKIPPED")),
            suite("tool", "test_dot (Tool) ... skipped 'needs Graphviz'\nOK (skipped=1)"),
            suite("python.host", "..s.\nOK (skipped=1)"),
            suite("passes", "  Unsupported:  2 (9%)\n"),
            suite("cases.host", "half: skipped, since it needs the CUDA toolkit's headers"),
        ]:
            self.assertEqual(len(list(unexcused([each, suite("other", cmocka("OK"))], has_gpu=False))), 1)
        self.assertTrue(list(unexcused([suite("python.cuda", "", "notrun")], has_gpu=True)))

    def test_these_pass(self):
        suites = [
            suite("python.cuda", "skipped: no driver", "notrun"),
            suite("conformance.host", cmocka("SKIPPED")),
            suite("conformance.driver", cmocka("OK")),
            suite("graph.driver", cmocka("SKIPPED", "needs a GPU\n")),
            suite("package", "test_cublas (Package) ... skipped 'needs a GPU'\nOK (skipped=1)"),
        ]
        self.assertEqual(list(unexcused(suites, has_gpu=False)), [])


if __name__ == "__main__":
    unittest.main()
