"""The time to a verdict on the controller-runtime subject. The baseline is an earlier Brownout."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .comparisons import Comparison
from .lab import Lab, baseline

CLUSTER = "--local-cluster --apply tests/subjects/widgets.yaml"
SAMPLE = "tests/subjects/widget.yaml"
FLAWS = "exit-at-startup,duplicate,swallow-error,nil-pointer,leak,no-timeout"
# Those that the first release explores.
FAULTS = "status,servfail,loseResponse,patch,restart,refuse,watchExpire,nxdomain,hang"


def timed(command: str, exit_code: int) -> float:
    start = time.monotonic()
    done = subprocess.run(command.split(), capture_output=True, text=True, check=False)
    if done.returncode != exit_code:
        raise SystemExit(f"{done.stdout}{done.stderr}\nthis exited with {done.returncode}, not {exit_code}: {command}")
    return time.monotonic() - start


def run(lab: Lab, binary: str, arguments: str) -> tuple[float, list[dict[str, Any]]]:
    """The seconds, and the runs of the report. All must pass."""
    report = lab.folder / "report.json"
    seconds = timed(f"{binary} run {arguments} {CLUSTER} --report {report} --quiet -- controller-runtime", 0)
    return seconds, json.loads(report.read_text())["runs"]


def run_with_work(lab: Lab, arguments: str) -> tuple[float, list[dict[str, Any]]]:
    return run(lab, os.environ["BROWNOUT_BIN"], f"{arguments} --work {SAMPLE}")


def smoke(lab: Lab) -> Comparison:
    earlier = baseline()
    return Comparison(
        "Seconds for suite:smoke",
        {
            "baseline": lambda: run(lab, earlier, f"suite:smoke --apply {SAMPLE}")[0],
            "Brownout": lambda: run_with_work(lab, "suite:smoke --jobs 3")[0],
        },
    )


def operator(lab: Lab) -> Comparison:
    longest = []

    def suite() -> float:
        seconds, runs = run_with_work(lab, "suite:operator --jobs 8")
        longest.append(max(runs, key=lambda each: each["seconds"])["profile"])
        return seconds

    return Comparison(
        "Seconds for suite:operator",
        {"Brownout": suite, "longest, alone": lambda: run_with_work(lab, longest[-1])[0]},
        lambda: [f"the longest was {', '.join(sorted(set(longest)))}"],
    )


def explore(lab: Lab) -> Comparison:
    earlier, found = baseline(), dict[str, int]()

    def measure(name: str, command: str) -> float:
        out = tempfile.mkdtemp(dir=lab.folder)
        subject = f"controller-runtime --scratch --flaw {FLAWS}"
        seconds = timed(f"{command} {CLUSTER} --apply {SAMPLE} --out {out} -- {subject}", 1)
        found[name] = len(list(Path(out).glob("*.yaml")))
        return seconds

    return Comparison(
        "Seconds to explore six planted flaws",
        {
            "Brownout": lambda: measure("Brownout", f"{os.environ['BROWNOUT_BIN']} explore --faults {FAULTS}"),
            "baseline": lambda: measure("baseline", f"{earlier} explore"),
        },
        lambda: [f"{name} gave {count} findings" for name, count in found.items()],
    )


ALL: dict[str, Callable[[Lab], Comparison]] = {"smoke": smoke, "operator": operator, "explore": explore}
