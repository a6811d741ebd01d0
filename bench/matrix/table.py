"""The results as Markdown."""

import json
import os
import statistics
from collections import Counter
from pathlib import Path
from typing import Any

from .cells import FRAMEWORKS, ROWS

Results = dict[str, dict[str, Any]]
SIGNS = {"pass": "P", "fail": "F", "inconclusive": "?", "error": "!"}
LEDGER = "results.jsonl"


def read_results(folder: Path) -> Results:
    return {result["cell"]: result for result in map(json.loads, (folder / LEDGER).read_text().splitlines())}


def is_right(result: dict[str, Any]) -> bool:
    return bool(result["verdict"] == ("pass" if "/sound/" in result["cell"] else "fail"))


def under(results: Results, part: str) -> list[dict[str, Any]]:
    return [result for name, result in sorted(results.items()) if part in f"/{name}"]


def table(results: Results) -> str:
    def signs(part: str) -> str:
        return "".join(SIGNS[result["verdict"]] for result in under(results, part))

    lines = [f"| Profile | Flaw | {' | '.join(FRAMEWORKS)} |", "|---" * (len(FRAMEWORKS) + 2) + "|"]
    for row in ROWS:
        pairs = [[signs(f"/{row.name}/{name}/{kind}/") for kind in ("sound", "flawed")] for name in FRAMEWORKS]
        if any(map(any, pairs)):
            cells = " | ".join(" / ".join(pair) if any(pair) else "" for pair in pairs)
            lines.append(f"| `{row.profile}` | {row.flaw} | {cells} |")
    lines.append("")
    for kind in ("sound", "flawed"):
        runs = under(results, f"/{kind}/")
        on_work = sum(run["judgedOn"] == "work" for run in runs)
        lines.append(
            f"{kind}: {len(runs)} runs, {dict(Counter(run['verdict'] for run in runs))}, {on_work} judged on work"
        )
    loads = [result["load"] for result in results.values()] or [0]
    lines.append(
        f"load average on {os.cpu_count()} cores: {min(loads)} to {max(loads)}, median {statistics.median(loads):.1f}"
    )
    lines += [f"{it['cell']}: {it['verdict']}: {it['summary']}" for it in under(results, "/") if not is_right(it)]
    return "\n".join(lines)


def disagreements(results: Results, others: Results) -> str:
    shared = sorted(results.keys() & others.keys())
    verdicts = {cell: (results[cell]["verdict"], others[cell]["verdict"]) for cell in shared}
    lines = [f"{cell}: {here} here, and {there} there" for cell, (here, there) in verdicts.items() if here != there]
    return "\n".join([f"{len(shared) - len(lines)} of {len(shared)} cells in both have the same verdict", *lines])
