"""Runs the comparisons in interleaved rounds, and prints medians and ratios with their spread."""

import argparse
import os
import platform
import statistics
from pathlib import Path

from . import capture, scale, soak, verdict_times
from .comparisons import ALL, Comparison
from .lab import Lab

NOTABLE_STEAL = 0.05


def spread(values: list[float]) -> str:
    digits = 0 if statistics.median(values) >= 1000 else 2
    middle, low, high = (f"{pick(values):,.{digits}f}" for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def cpu_ticks() -> tuple[int, int]:
    """All so far, and those that a virtual machine's host gave to others."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[-1]


def compare(comparison: Comparison, rounds: int) -> None:
    names = list(comparison.contenders)
    results: dict[str, list[float]] = {name: [] for name in names}
    before = cpu_ticks()
    for turn in range(rounds):
        # Each takes its turn at going first.
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            results[name].append(comparison.contenders[name]())
    ticks, stolen = (now - then for now, then in zip(cpu_ticks(), before, strict=True))
    print(f"\n{comparison.title}")
    if stolen > ticks * NOTABLE_STEAL:
        print(f"  warning: the host took {stolen / ticks:.0%} of this machine's CPU time, so expect noise")
    for name, values in results.items():
        peers = [peer for peer in names if name.startswith("Brownout") and not peer.startswith("Brownout")]
        ratios = "".join(
            f"  {spread([own / other for own, other in zip(values, results[peer], strict=True)])} x {peer}"
            for peer in peers
        )
        print(f"  {name:20} {spread(values):30}{ratios}".rstrip())
    print(*(f"  {note}\n" for note in comparison.notes()), sep="", end="", flush=True)


def main() -> None:
    comparisons = ALL | verdict_times.ALL | capture.ALL
    parser = argparse.ArgumentParser("bench/run")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*comparisons, "soak", "scale"]))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*comparisons, "soak", "scale"}:
        parser.error(f"there is no benchmark named {unknown.pop()}; see --help")
    model = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), "")
    print(f"{os.cpu_count()} cores of {model.partition(': ')[2] or platform.machine()}, Linux {platform.release()}")
    for name in arguments.names or ALL:
        with Lab(arguments.seconds) as lab:
            if name == "soak":
                soak.run(lab, arguments.minutes)
            elif name == "scale":
                scale.run(lab)
            else:
                compare(comparisons[name](lab), arguments.rounds)


main()
