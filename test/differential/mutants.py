"""Disables each legality check in turn, in a copy of the tree, and expects the differential tests to fail."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# The check, its file under jit-compiler, and the edit that disables it.
MUTANTS = [
    ("cross-block dependences", "plan/blocks.c", "size;\n  return TEAM_GRID;", "size;\n  return TEAM_BLOCK;"),
    ("barriers", "passes/blocks.c", "emit_barrier(e, it->barrier);", ""),
    ("skipped barriers", "plan/blocks.c", "ragged |= s->ragged;", ""),
    ("order in a thread", "plan/verify.c", "return a->position < b->position ||", "return 1 ||"),
    ("coverage", "plan/spread.c", " && !footprint_minus(elements_of(by), phase.elements)", ""),
    ("independent turns", "plan/spread.c", "if (!in_one_turn && ", "if (0 && "),
    ("carried values", "analysis/slice.c", "part->cut >= 0 && n < f->nodes.count", "0"),
    ("stores that loads need", "plan/storage.c", "surviving || is_read", "surviving"),
    ("halo width", "plan/tile.c", "from[1] + distance)", "from[1] + distance - (distance > 0))"),
    ("shadows", "plan/tile.c", "has_halo(pass) && footprints_meet(exposed, written)", "0"),
    ("order within a launch", "plan/piece.c", "check_order(c, first, second);", ";"),
    ("stale inputs", "plan/piece.c", "it->sensitive = is_sensitive(c, it);", ""),
    ("sweep lags", "plan/sweep.c", "lag = MAX(lag, v->read);", ";"),
    ("liveness", "analysis/footprint.c", "footprints_meet(needed, footprint(r, user, b, MAY_READ))", "0"),
    ("may or must", "analysis/summary.c", " && s->blocks[n->block].certain", ""),
    ("wrapping", "analysis/wrapping.c", "return !where ||", "return 1 ||"),
    ("cached scalars", "plan/conditions.c", "return value == (uint64_t)it->low;", "return true;"),
    ("cached pointers", "plan/conditions.c", "value == recorded->values[it->other] + (uint64_t)it->low", "1"),
]


def build(tree: Path, *targets: str) -> None:
    subprocess.run(["ninja", "-C", tree / "build", *targets], check=True, capture_output=True)


def first_failure(tree: Path) -> str | None:
    data = tree / "build" / "test"
    for name, options in (("idioms", []), ("differ", ["--count", "400", "--failures", str(tree)])):
        script = tree / "test" / "differential" / f"{name}.py"
        command = [sys.executable, str(script), str(data / "kfuse-differential"), str(data / f"{name}.bc")]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            line = process.stdout.readline()
            if not line.startswith("Sequences that used") and " 0 failed" not in line:
                process.kill()
                return f"{name}: {line.removeprefix(f'{tree}/')[:70].strip()}"
            process.communicate()
    return None


def main() -> int:
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder, "kfuse")
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", "build-*", "dist", ".git"))
        subprocess.run(["cmake", "-Bbuild", "-GNinja"], cwd=tree, check=True, capture_output=True)
        build(tree)
        for name, file, check, disabled in MUTANTS:
            path = tree / "jit-compiler" / file
            text = path.read_text()
            if check not in text:
                sys.exit(f"{name}: {file} no longer has {check!r}")
            path.write_text(text.replace(check, disabled, 1))
            build(tree, "kfuse-jit")
            failure = first_failure(tree)
            print(f"{name}: {failure or 'SURVIVED'}", flush=True)
            survivors += not failure
            path.write_text(text)
    return int(survivors > 0)


if __name__ == "__main__":
    sys.exit(main())
