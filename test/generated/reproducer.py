"""Shrinks a failing program, and leaves it in a folder as kernels.cu, job.json and failure.json.

Each trial runs on a newly opened device. A fault that needs the earlier sizes of its sweep, because only they
lead to code that takes sizes as arguments, keeps them as "earlier" jobs.
"""

import dataclasses
import json
from pathlib import Path

from programs import Json, Module, Program, Settings, array_of
from running import Outcome, Runner


def _without_launches(job: Json, start: int, end: int) -> Json:
    launches = job["launches"][:start] + job["launches"][end:]
    used = {array_of(each) for launch in launches for each in launch["args"] if isinstance(each, str)}
    return job | {
        "buffers": {name: buffer for name, buffer in job["buffers"].items() if name in used},
        "setup": [launch for launch in job["setup"] if launch["args"][0] in used],
        "launches": launches,
    }


def _kernels_of(job: Json) -> list[str]:
    return list(dict.fromkeys(launch["kernel"] for launch in job["setup"] + job["launches"]))


def leave(runner: Runner, module: Module, sweep: list[Program], failure: Outcome, folder: Path) -> str:
    """Returns what it found out about the last program of `sweep`."""
    program, settings = sweep[-1], module.settings
    built = runner.toolchain.request(module.source(), settings.form)

    def fails(jobs: list[Json], options: Json = program.options) -> bool:
        runner.use(built, settings, module.number)
        return [runner.run(job, options) for job in jobs][-1].kind == failure.kind

    jobs, finding = [program.job], "it fails alone"
    if not fails(jobs):
        jobs, finding = [each.job for each in sweep], "it fails after the earlier sizes"
    if len(jobs) > 1 and not fails(jobs):
        finding = "it did not fail again"
    else:
        if fails(jobs[-1:], program.options | {"submit": "unfused"}):
            finding = "it fails unfused too"
        length = len(jobs[-1]["launches"]) // 2
        while length:
            for start in reversed(range(0, len(jobs[-1]["launches"]), length)):
                smaller = [_without_launches(job, start, start + length) for job in jobs]
                if smaller[-1]["launches"] and fails(smaller):
                    jobs = smaller
            length //= 2
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernels.cu").write_text(module.source(_kernels_of(jobs[-1])))
    (folder / "job.json").write_text(
        json.dumps({"about": failure.fault} | jobs[-1]).replace('{"kernel', '\n{"kernel') + "\n"
    )
    details = {
        "module": module.number,
        "settings": dataclasses.asdict(settings),
        "options": program.options,
        "earlier": jobs[:-1],
    }
    (folder / "failure.json").write_text(json.dumps(details) + "\n")
    return f"{finding}, with {len(jobs[-1]['launches'])} launches in {folder}"


def replay(runner: Runner, folder: Path) -> Outcome:
    """Runs the folder's files, which may have been edited."""
    details, job = (json.loads((folder / name).read_text()) for name in ("failure.json", "job.json"))
    settings, options = Settings(**details["settings"]), details["options"]
    built = runner.toolchain.request((folder / "kernels.cu").read_text(), settings.form)
    runner.use(built, settings, details["module"])
    return [runner.run(each, options) for each in [*details["earlier"], job]][-1]
