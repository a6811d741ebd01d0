"""Healthy traffic under a capture, beside a baseline that does not attribute it to programs."""

import functools
import os
import socket
import subprocess
from collections.abc import Callable

from .comparisons import Comparison, http_origin, wrk_rate
from .lab import Lab, baseline, free_address, load, port


def under_capture(title: str, target: str, origin: str, measure: Callable[[], float]) -> Comparison:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("a capture is measured only in a network of its own: use `bench/run capture`")

    def turn(binary: str) -> float:
        command = [binary, "serve", "--capture", f"{target}={port(origin)}", "--control", free_address()]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as serve:
            try:
                if not (serve.stdout and serve.stdout.readline()):
                    raise SystemExit(f"this did not start: {' '.join(command)}")
                return measure()
            finally:
                serve.terminate()

    binaries = {"baseline": baseline(), "Brownout": os.environ["BROWNOUT_BIN"]}
    return Comparison(title, {name: functools.partial(turn, binary) for name, binary in binaries.items()})


def requests(lab: Lab) -> Comparison:
    origin = http_origin(lab)
    return under_capture("Captured requests a second, on 32 connections", "web", origin, lambda: wrk_rate(lab, origin))


def new_sockets(lab: Lab, command: str, files: int) -> Comparison:
    target, origin = ("dns", lab.coredns()) if command == "lookups" else ("web", lab.echo())
    return under_capture(
        f"Captured {command} a second, 32 at a time, from a process with {files} other descriptors",
        target,
        origin,
        lambda: load(command, origin, f"-count 32 -files {files} -for {lab.seconds}s")["rate"],
    )


ALL: dict[str, Callable[[Lab], Comparison]] = {
    "captured-requests": requests,
    "captured-dials": functools.partial(new_sockets, command="dials", files=1000),
    "captured-lookups": functools.partial(new_sockets, command="lookups", files=1000),
}
