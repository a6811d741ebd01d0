"""The time to a verdict, with the same command for this build and for an earlier release."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .comparisons import Comparison
from .lab import Lab, baseline

WIDGETS = "--local-cluster --apply tests/subjects/widgets.yaml --work tests/subjects/widget.yaml"
FLAWED = "controller-runtime --scratch --flaw exit-at-startup,duplicate,swallow-error,nil-pointer,leak,no-timeout"
KOPF = "kopf run --standalone --namespace default tests/subjects/kopf/widgets.py"
SCHEDULER = (
    "--local-cluster --apply tests/subjects/scheduling.yaml"
    " -- kube-scheduler --kubeconfig={kubeconfig} --secure-port=0 --leader-elect=false"
)
PASS, FAIL = {0}, {1}

Report = dict[str, Any]


def timed(lab: Lab, binary: str, verb: str, arguments: str, exits: set[int], folder: str = ".") -> tuple[float, Report]:
    """The seconds and the report of a command that must end with one of these exit codes."""
    scratch = Path(tempfile.mkdtemp(dir=lab.folder))
    command = [binary, verb, f"--report={scratch}/report.json", *[f"--out={scratch}/out"] * (verb == "explore")]
    command += shlex.split(arguments)
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    if done.returncode not in exits:
        sys.exit(f"{done.stdout}{done.stderr}\nthis exited with {done.returncode}: {shlex.join(command)}")
    return seconds, json.loads((scratch / "report.json").read_text())


def failures(report: Report) -> set[str]:
    found = {f"{it['id']} {it['title']}" for it in report.get("findings", [])}
    return found | {f"{it['profile']}: {it['verdict']}" for it in report.get("runs", []) if it["verdict"] != "pass"}


def beside_baseline(title: str, verb: str, arguments: str, exits: set[int], lab: Lab, folder: str = ".") -> Comparison:
    binaries, reports = {"Brownout": os.environ["BROWNOUT_BIN"], "baseline": baseline()}, dict[str, Report]()

    def measure(name: str) -> float:
        seconds, reports[name] = timed(lab, binaries[name], verb, arguments, exits, folder)
        return seconds

    def notes() -> list[str]:
        lines = []
        for name, report in reports.items():
            lines.append(f"{name}: {len(report.get('cases') or report['runs'])} tried, and these did not pass:")
            lines += [f"  {failure}" for failure in sorted(failures(report))]
        return lines

    return Comparison(f"Seconds {title}", {name: partial(measure, name) for name in binaries}, notes)


def project(lab: Lab) -> Comparison:
    if not (folder := os.environ.get("PROJECT")):
        sys.exit("name in PROJECT a folder with a brownout.yaml and a built operator")
    return beside_baseline(f"to explore {Path(folder).name}", "explore", "", PASS | FAIL, lab, folder)


def hour(lab: Lab) -> Comparison:
    verdicts = set()

    def speed(name: str, arguments: str) -> float:
        _, report = timed(lab, os.environ["BROWNOUT_BIN"], "run", f"apiserver-outage-1h {arguments}", PASS | FAIL)
        run = report["runs"][0]
        verdicts.add(f"{name}: {run['verdict']}")
        return float(run["seconds"] / run["clock"].get("realSeconds", run["seconds"]))

    subjects = {"controller-runtime": f"{WIDGETS} -- controller-runtime", "kube-scheduler": SCHEDULER}
    return Comparison(
        "The subject's seconds for each real one, in an outage of an hour",
        {name: partial(speed, name, arguments) for name, arguments in subjects.items()},
        lambda: sorted(verdicts),
    )


def suite(name: str, jobs: int) -> Callable[[Lab], Comparison]:
    arguments = f"suite:{name} --jobs {jobs} {WIDGETS} --quiet -- controller-runtime"
    return partial(beside_baseline, f"for suite:{name}, {jobs} at a time", "run", arguments, PASS)


ALL: dict[str, Callable[[Lab], Comparison]] = {
    "smoke": suite("smoke", 3),
    "operator": suite("operator", 8),
    "explore": partial(beside_baseline, "to explore six planted flaws", "explore", f"{WIDGETS} -- {FLAWED}", FAIL),
    "kopf": partial(beside_baseline, "to explore a kopf subject", "explore", f"{WIDGETS} -- {KOPF}", PASS | FAIL),
    "project": project,
    "hour": hour,
}
