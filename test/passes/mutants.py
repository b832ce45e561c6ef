"""Injects one fault at a time into the searches, in a copy of the tree, and expects the checker to stop it.

No kernel runs: kfuse-opt plans the sections of the lit tests in fusion/, until one of their plans fails its check.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
TESTS = ("refusals", "schedules", "hazards", "tiles")
# For each file under jit-compiler: a fault, and the edit that makes it.
MUTANTS = {
    "search/groups.c": [
        ("a launch is dropped", "PUSH(*order, g->parts.count", "if (l) PUSH(*order, g->parts.count"),
        ("groups run out of order", "it->owner[earlier] != g &&", "0 &&"),
    ],
    "search/kernels.c": [
        ("dependent parts go side by side", "*other], &ignored)) return true;", "*other], &ignored)) continue;"),
        ("the workspace is too small", "MAX(made.plan.workspace, g->workspace)", "g->workspace / 2"),
    ],
    "search/blocks/order.c": [
        ("a grid's dependence is taken for a block's", "return size;\n  return TEAM_GRID;", "return size;\n  return TEAM_BLOCK;"),
        ("a block's barrier is a warp's", "it->instance.barrier = needed;", "it->instance.barrier = TEAM_WARP;"),
        ("a launch follows an early exit", "ragged |= s->ragged;", ""),
        ("launches use shared memory at once", "summary)) needed = TEAM_BLOCK;", "summary)) continue;"),
        ("a guest runs before its producer", "return in_order ? widest : TEAM_GRID;", "return widest;"),
        ("an unknown reach is ignored", "(!blind && (site_buffer", "((site_buffer"),
    ],
    "search/blocks/spread.c": [
        ("a phase leaves threads out", "&& footprint_covers(phase.elements, domain_of(by.threads))", ""),
        ("the last repeat is lost", ".repeats = (int)repeats", ".repeats = (int)repeats - (repeats > 1)"),
        ("a block of another shape is taken", "s->flow->rigid && !have_same_block(s->launch, d->anchor->launch)", "0"),
        ("a grid is too small", "!interval_covers(d->anchor->threads[axis], s->threads[axis])", "0"),
        ("dependent turns are cut", "can_cut(r, l, whole_slice(s, loops.at[0]))", "r"),
    ],
    "search/blocks/storage.c": [
        ("a kept buffer's store is dropped", "surviving || is_read", "is_read"),
        ("a store that a load needs is dropped", "surviving || is_read", "surviving"),
        ("a load is served from half an array", "footprint_covers(on_chip, load->footprint)", "footprints_meet(on_chip, load->footprint)"),
        ("slots collide", "stride - width", "stride - width + 1"),
        ("an array is too short", "(int)found.elements * unit", "(int)(found.elements - 1) * unit"),
        ("arrays overlap", "a.offset = it->first_free_byte;", ""),
    ],
    "search/tiles/pieces.c": [
        ("a tap is off by one", "{at[0], at[1], at[2]}", "{at[0] + (at[0] < 0), at[1], at[2]}"),
        ("pieces change a thread's order", "check_order(c, first, second);", ";"),
        ("dependent turns become cells", "!can_cut(c->r, c->l, whole->slice)", "0"),
    ],
    "search/tiles/halo.c": [
        ("the halo is too narrow", "from[1] + distance)", "from[1] + distance - (distance > 0))"),
        ("a wall is not counted", "add_strip(&now, s);", ""),
        ("stale cells steer addresses", "it->skips = is_sensitive(r, p, it)", "it->skips = false"),
        ("skipped cells are taken for fresh", "now.counted_from = s + 1;", "now.counted_from += 0;"),
    ],
    "search/tiles/arrays.c": [
        ("a kept buffer is not stored", "a->written && is_live_after(r, t->launches, a->buffer)", "0"),
        ("a halo is overwritten in place", "has_halo(t) && footprints_meet(", "0 && footprints_meet("),
        ("a result stays in the workspace", "add_array(t, l)->store = STORE_AT_END;", "continue;"),
        ("old cells are not loaded", "if (!exposed && !moves) a->load", "if (a->written) a->load"),
        ("a part starts from the home", "if (a->load && it->away) a->source = it->shadow;", ""),
        ("masked cells are written back", "a->store = STORE_THROUGH;", "a->store = STORE_AT_END;"),
        ("marks are left out", "a->marks = it->marks;", ""),
        ("a vector is loaded past the end", "bytes.low / b->unit, bytes.high / b->unit", "bytes.low / b->unit, bytes.high / b->unit + 4"),
    ],
    "search/tiles/sweep.c": [
        ("a store overtakes a load", "lag = MAX(lag, v->read);", ";"),
        ("a load overtakes a store", "v->born + tap_distance(p, tapped->tap, axis)", "v->born"),
        ("a sweep ends early", "along->halo[1] + lag", "along->halo[1]"),
    ],
    "search/tiles/shape.c": [
        ("the last tile is missing", "ceil_divide(t->frame->box[axis].high - along->first,", "floor_divide(t->frame->box[axis].high - along->first,"),
    ],
}  # fmt: skip


class Section(NamedTuple):
    name: str
    options: list[str]
    text: str


def build(tree: Path, *targets: str) -> None:
    subprocess.run(["ninja", "-C", tree / "build", *targets], check=True, capture_output=True)


def sections(tree: Path) -> Iterator[Section]:
    for test in TESTS:
        head, *rest = (tree / "test/passes/fusion" / f"{test}.test").read_text().split("\n#--- ")
        kernels, *options = head.split("%fuse ")[1].split()
        source = tree / "test" / ("fusion/cases" if kernels == "cases" else "differential") / "kernels.cu"
        ir = tree / f"{kernels}.ll"
        if not ir.exists():
            subprocess.run([tree / "build/bin/kfuse", "cc", "-S", source, "-o", ir], check=True)
        for section in rest:
            own = " ".join(re.findall(r"^; OPTIONS:(.*)", section, re.MULTILINE)).split()
            name, lines = section.split("\n", 1)
            yield Section(name, [*options, *own], ir.read_text() + lines)


def output(tree: Path, section: Section, dump: str) -> str:
    command = [tree / "build/bin/kfuse-opt", *section.options, "--fuse", dump]
    done = subprocess.run(command, input=section.text, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def first_rejection(tree: Path, inputs: list[Section]) -> str | None:
    for section in inputs:
        if found := re.search(r"failed its check: (.*)", output(tree, section, "summary")):
            return f"{found[1]} ({section.name})"
    return None


def escape(tree: Path, inputs: list[Section], right_plans: list[str]) -> str:
    """A fault that changes no plan needs a new section. One that does may have found a hole in the checker."""
    changed = [it.name for it, plan in zip(inputs, right_plans, strict=True) if output(tree, it, "plan") != plan]
    return f"NOT STOPPED, and changes {', '.join(changed) or 'no plan'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="inject only the faults whose names have one of these")
    words = parser.parse_args().words or [""]
    stopped = injected = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder, "kfuse")
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", "build-*", "dist", ".git"))
        subprocess.run(
            ["cmake", "-Bbuild", "-GNinja", "-DKFUSE_TESTS=OFF", "-DCMAKE_BUILD_TYPE=None"],
            cwd=tree,
            check=True,
            capture_output=True,
        )
        build(tree, "kfuse-tool", "kfuse-opt")
        inputs = list(sections(tree))
        if rejection := first_rejection(tree, inputs):
            sys.exit(f"With no fault injected: {rejection}")
        right_plans = [output(tree, section, "plan") for section in inputs]
        for file, faults in MUTANTS.items():
            path = tree / "jit-compiler" / file
            text = path.read_text()
            for name, right, wrong in faults:
                if not any(word in name for word in words):
                    continue
                mutant, count = re.subn(r"\s*".join(map(re.escape, right.split())), wrong, text, count=1)
                if not count:
                    sys.exit(f"{name}: {file} no longer has {right!r}")
                path.write_text(mutant)
                build(tree, "kfuse-jit")
                rejection = first_rejection(tree, inputs)
                print(f"{name}: {rejection or escape(tree, inputs, right_plans)}", flush=True)
                stopped, injected = stopped + bool(rejection), injected + 1
            path.write_text(text)
    print(f"The checker stopped {stopped} of {injected}.")
    return int(stopped < injected)


if __name__ == "__main__":
    sys.exit(main())
