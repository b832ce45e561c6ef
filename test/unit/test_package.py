"""kfuse as another project gets it: from the CPack archive and through FetchContent."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])


def run(*command, cwd=None, **variables):
    environment = {**os.environ, "KFUSE_DEVICE": "host", "KFUSE_CACHE_LIMIT": "0", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub names them: without punctuation, and with a number on each repeat."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def dead_links(folder):
    for page in sorted(folder.rglob("*.md")):
        text = re.sub(r"`[^`]*`", "", prose(page))
        for link in re.findall(r"(?:\]\(|^\[[^]]+\]: +)([^)\s]+)", text, re.MULTILINE):
            url = urlsplit(link)
            if url.scheme:
                continue
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
                yield f"{page.relative_to(folder)}: {link}"


class PackageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp(prefix="kfuse-package-"))
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        run("cpack", "-G", "TZST", "-B", cls.folder, cwd=BUILD)
        run("cmake", "-E", "tar", "xf", *cls.folder.glob("*.tar.zst"), cwd=cls.folder)
        cls.prefix = next(cls.folder.glob("kfuse-*/")).rename(cls.folder / "moved here")
        cls.examples = cls.folder / "examples"
        cls.build_project(cls.prefix / "share/doc/kfuse/examples", cls.examples)
        flags = run(
            "pkg-config", "--cflags", "--libs", "kfuse", PKG_CONFIG_PATH=str(cls.prefix / "lib/pkgconfig")
        )
        cls.flags = [*shlex.split(flags), f"-Wl,-rpath,{cls.prefix}/lib", "-Wall", "-Wextra", "-Werror"]

    @classmethod
    def build_project(cls, source, build):
        run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={cls.prefix}")
        run("cmake", "--build", build, "--parallel", str(os.cpu_count()))

    def example(self, name, *launcher, **variables):
        if not (self.examples / name).exists():
            self.skipTest(f"the {name} example was not built")
        return run(*launcher, f"./{name}", cwd=self.examples, **variables)

    def test_first_example(self):
        output = self.example("first")
        for words in "2 recorded launches became 1 launch", "sum: internalized", "last element is 6.":
            self.assertIn(words, output)

    def test_solver_example(self):
        self.assertRegex(self.example("solver"), r"settled at 0\.469 .* 16 launches ran as [1-8]\.")

    def test_halo_example(self):
        variables = (
            "OMPI_ALLOW_RUN_AS_ROOT",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
            "OMPI_MCA_rmaps_base_oversubscribe",
        )
        output = self.example("halo", "mpiexec", "-n", "2", **dict.fromkeys(variables, "1"))
        self.assertRegex(output, "2 ranks ran 8 launches as [1-4] between exchanges, with identical results")

    def test_cublas_example(self):
        if "cuda:0" not in run(self.prefix / "bin/kfuse", "info"):
            self.skipTest("needs a GPU")
        self.assertIn("The corner is 18. 5 launches ran as 3.", self.example("cublas"))

    def test_the_libraries_export_exactly_their_api_and_the_manual_has_it(self):
        headers = {header.name: header.read_text() for header in (self.prefix / "include/kfuse").iterdir()}
        del headers["plugin.h"]
        sources = {"libkfuse-graph.so": headers.pop("graph.h"), "libkfuse.so": "".join(headers.values())}
        if not (self.prefix / "lib/kfuse-plugin-cuda.so").exists():
            del sources["libkfuse-graph.so"]
        declaration = re.compile(
            r"^(?!static|template|typedef|#|.*kf_launch_values)\w[\w ]* \*?(kf_\w+)\(", re.M
        )
        for library, source in sources.items():
            declared = set(declaration.findall(source))
            exported = run(
                "nm", "-D", "--defined-only", "--format=just-symbols", self.prefix / "lib" / library
            )
            self.assertEqual(set(exported.split()), declared)
        manual = (ROOT / "docs/api.md").read_text()
        self.assertEqual(
            [call for call in declaration.findall(sources["libkfuse.so"]) if call not in manual], []
        )

    def test_the_getting_started_page(self):
        page, home = "docs/getting-started.md", self.folder / "home"
        install, with_cmake, without_cmake = samples(page, "sh")
        (expected,) = samples(page, "text")

        def follow(commands, folder):
            unset = "--unset=LD_LIBRARY_PATH", "--unset=PKG_CONFIG_PATH", "--unset=CMAKE_PREFIX_PATH"
            return run("env", *unset, "sh", "-ec", commands, cwd=folder, HOME=str(home))

        def new_project(name):
            (home / name).mkdir()
            for file, language in ("kernels.cu", "cuda"), ("main.c", "c"), ("CMakeLists.txt", "cmake"):
                (home / name / file).write_text(*samples(page, language))
            return home / name

        checkout = home / "checkout"
        checkout.mkdir(parents=True)
        (checkout / "build").symlink_to(BUILD)
        follow(install, checkout)
        for name, recipe in ("cmake", with_cmake), ("plain", without_cmake):
            with self.subTest(name):
                # The page shows what the last command prints, and nothing of the build.
                *build, start = recipe.splitlines()
                self.assertEqual(
                    follow("\n".join(["{", *build, "} >&2", start]), new_project(name)), expected
                )
        run("c++", "-x", "c++", "main.c", "-o", "app++", *self.flags, cwd=home / "plain")
        self.assertEqual(run("./app++", cwd=home / "plain"), expected)

    def test_the_installed_docs_have_no_dead_link(self):
        docs = self.prefix / "share/doc/kfuse"
        self.assertTrue((docs / "docs/getting-started.md").exists())
        self.assertEqual(list(dead_links(docs)), [])

    def test_dead_links_are_found(self):
        folder = self.folder / "links"
        folder.mkdir()
        (folder / "a.md").write_text("# What `b` does\n# Twice\n# Twice\n```sh\n# comment [x](code)\n```\n")
        live = "a.md", "a.md#what-b-does", "a.md#twice-1", "#here", "https://example.org/#x"
        dead = "gone.md", "a.md#comment", "a.md#twice-2", "#twice"
        links = "".join(f"[`x`]({link})\n" for link in live + dead)
        (folder / "b.md").write_text(f"# Here\n`f[0](code)`\n{links}")
        self.assertEqual(list(dead_links(folder)), [f"b.md: {link}" for link in dead])

    def test_the_other_samples_compile(self):
        for page in "README.md", "docs/api.md":
            source = self.folder / "samples.c"
            source.write_text("#include <kfuse/kfuse.h>\n" + "\n".join(samples(page, "c")))
            run(
                "cc",
                "-std=c11",
                "-shared",
                "-fPIC",
                "-Wl,--no-undefined",
                f"-I{ROOT}/examples",
                "-include",
                "check.h",
                source,
                "-o",
                self.folder / "samples.so",
                *self.flags,
            )

    @unittest.skipUnless((ROOT / ".git").exists(), "needs a git checkout")
    def test_fetch_content(self):
        project = shutil.copytree(ROOT / "examples", self.folder / "fetching" / "examples").parent
        commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        (project / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.25)
            project(app C)
            include(FetchContent)
            FetchContent_Declare(kfuse GIT_REPOSITORY "{ROOT.as_uri()}" GIT_TAG {commit})
            FetchContent_MakeAvailable(kfuse)
            add_subdirectory(examples)
        """)
        self.build_project(project, project / "build")
        self.assertIn("became 1 launch", run("./first", cwd=project / "build/examples"))


if __name__ == "__main__":
    unittest.main()
