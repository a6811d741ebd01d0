"""Brownout's CPU time for the usual amount of a thing, and for ten times as much."""

import os
import resource
import subprocess
import time
from collections.abc import Callable

from .comparisons import POD, h2_origin
from .lab import Lab, Server, misses, output


def spent(server: Server, work: Callable[[], object]) -> float:
    before = server.cpu_seconds()
    work()
    # The journal is a moment behind.
    time.sleep(0.5)
    return server.cpu_seconds() - before


def run(lab: Lab) -> None:
    origin, echo = h2_origin(lab), lab.echo()

    def send(server: Server, count: int) -> None:
        output(f"h2load --clients 8 --max-concurrent-streams 16 --requests {count} https://{server.address}{POD}")

    def rules(factor: int) -> float:
        server = lab.brownout(origin, "kubernetes", more=lab.tls)
        for _ in range(factor):
            server.apply(misses("kubernetes", 100))
        return spent(server, lambda: send(server, 50_000))

    def connections(factor: int) -> float:
        server = lab.brownout(echo)
        command = f"load -address {server.address} -count {500 * factor} idle".split()

        def hold_and_release() -> None:
            for _ in range(10):
                run_id = server.apply("faults: [{target: t, inject: hang}]")
                time.sleep(0.3)
                server.clear(run_id)

        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout and holder.stdout.readline()
            cost = spent(server, hold_and_release)
            holder.communicate()
        return cost

    def journal(factor: int) -> float:
        path = lab.folder / "journal"
        profile = "faults: [{target: t, inject: {status: {code: 500}}, probability: 0.1}]\nexpect: [retries, recovers]"
        server = lab.brownout(origin, "kubernetes", profile, f"{lab.tls} --journal {path}")
        spent(server, lambda: send(server, 30_000 * factor))
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run([os.environ["BROWNOUT_BIN"], "report", path], stdout=subprocess.DEVNULL, check=False)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    for title, measure in {
        "50,000 requests past 100 and 1,000 rules": rules,
        "Ten holds of 500 and 5,000 connections": connections,
        "Judging a journal of 30,000 and 300,000 requests": journal,
    }.items():
        usual, tenfold = measure(1), measure(10)
        print(f"{title}: {usual:.2f} s and {tenfold:.2f} s, {tenfold / usual:.1f} x")
