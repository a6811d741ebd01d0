"""5,000 connections and 1,000 watches, while rules change ten times a second.

None of these faults may lose or reorder anything.
"""

import itertools
import json
import os
import subprocess
import time
from collections import deque

from brownout.v1 import control_pb2

from .lab import TOKEN, Lab

FAULTS = [
    "target: t, inject: {latency: {delay: 50ms, jitter: 40ms}}",
    "target: api, inject: watchStall, probability: 0.2",
    "target: t, inject: {slice: {size: 700, delay: 1ms}}",
    "target: api, inject: {watchDelay: {delay: 80ms}}",
    "target: t, inject: hang, probability: 0.2",
    "target: api, inject: {slice: {size: 1000}}",
    "target: t, inject: {bandwidth: {rate: 64KiB/s}}",
    "target: t, inject: {refuse: {existing: keep}}",
]
# The first seconds are for opening everything, which a refusal would fail.
OPENING_SECONDS = 20


def run(lab: Lab, minutes: float) -> None:
    second = f" --target name=api,protocol=kubernetes,upstream={lab.apiserver()}{lab.tls}"
    server = lab.brownout(lab.echo(), more=second)
    targets = server.control.Status(control_pb2.StatusRequest()).targets
    api = next(target.endpoints[0].listen for target in targets if target.name == "api")
    seconds = minutes * 60 + OPENING_SECONDS
    loads = [
        subprocess.Popen(
            f"load -address {address} -count {count} -for {seconds}s {command}".split(),
            stdout=subprocess.PIPE,
            env=os.environ | {"TOKEN": TOKEN},
        )
        for command, address, count in [("streams", server.address, 5000), ("watches", api, 1000)]
    ]
    for load in loads:
        lab.callback(load.kill)
    time.sleep(OPENING_SECONDS)
    start, armed, changes = time.monotonic(), deque[int](), int(minutes * 600)
    for change, fault in zip(range(changes), itertools.cycle(FAULTS)):
        time.sleep(max(0, start + change / 10 - time.monotonic()))
        armed.append(server.apply(f"faults: [{{{fault}}}]"))
        if len(armed) > 2:
            server.clear(armed.popleft())
        if change % (changes // 10) == changes // 20:
            elapsed, megabytes = time.monotonic() - start, server.kibibytes() / 1024
            print(f"{elapsed:5.0f} s  {megabytes:5.0f} MiB  {server.descriptors()} descriptors", flush=True)
    print(f"{changes} changes in {time.monotonic() - start:.0f} s, with {server.cpu_seconds():.0f} s of CPU")
    for run_id in armed:
        server.clear(run_id)
    results = [json.loads(load.communicate(timeout=120)[0]) for load in loads]
    print(*results, sep="\n")
    if any(result["wrong"] for result in results):
        raise SystemExit("something was lost or reordered")
