"""Brownout's peak memory under a 200 MB list, a client that stops reading, and a stalled watch.

Run it as the subject of a local cluster, so that it has a real API server to fill:

    brownout run bench/profile.yaml --local-cluster -- python3 bench/memory.py BROWNOUT

Each case gets a fresh `BROWNOUT serve`. Linux only.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

OBJECTS = 200
LIST = "/api/v1/namespaces/default/configmaps"
WATCH = f"{LIST}?watch=true"
STUCK_SECONDS = 10


@dataclass
class Proxy:
    pid: int
    control: str
    kubeconfig: str

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def inject(self, fault: str) -> None:
        profile = f"faults: [{{target: apiserver, inject: {fault}}}]".encode()
        command = [sys.argv[1], "ctl", "--control", self.control, "apply", "-"]
        subprocess.run(command, input=profile, check=True, stdout=subprocess.DEVNULL)

    def get(self, path: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["kubectl", "--kubeconfig", self.kubeconfig, "get", "--raw", path], stdout=subprocess.PIPE
        )


@contextmanager
def proxy() -> Iterator[Proxy]:
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = f"{folder}/kubeconfig"
        flags = ["--control", "127.0.0.1:0", "--kubeconfig", os.environ["KUBECONFIG"], "--write-kubeconfig", kubeconfig]
        with subprocess.Popen([sys.argv[1], "serve", *flags], stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                yield Proxy(process.pid, json.loads(process.stdout.readline())["control"], kubeconfig)
            finally:
                process.terminate()


def fill_cluster() -> None:
    for number in range(OBJECTS):
        # Random, so that compression does not shrink the list to nothing.
        body = {"metadata": {"name": f"big-{number}"}, "data": {"value": os.urandom(500_000).hex()}}
        command = ["kubectl", "create", "--raw", LIST, "-f", "-"]
        subprocess.run(command, input=json.dumps(body).encode(), check=True, stdout=subprocess.DEVNULL)


def read_list(through: Proxy) -> None:
    size = len(through.get(LIST).communicate()[0])
    assert size > OBJECTS * 1_000_000, size


def stop_reading(through: Proxy) -> None:
    with through.get(LIST) as client:
        assert client.stdout and client.stdout.read(1)
        client.send_signal(signal.SIGSTOP)
        time.sleep(STUCK_SECONDS)
        client.kill()


def hold_watch(fault: str) -> Callable[[Proxy], None]:
    def case(through: Proxy) -> None:
        through.inject(fault)
        with through.get(WATCH) as client:
            time.sleep(STUCK_SECONDS)
            assert client.poll() is None
            client.kill()

    return case


def main() -> None:
    fill_cluster()
    cases: dict[str, Callable[[Proxy], None]] = {
        "idle": lambda _: None,
        "a 200 MB list": read_list,
        "its client stops reading": stop_reading,
        "watchStall with 200 MB of events": hold_watch("watchStall"),
        "watchDelay with 200 MB of events": hold_watch("{watchDelay: {delay: 1h}}"),
    }
    peaks = {}
    for name, case in cases.items():
        with proxy() as through:
            case(through)
            peaks[name] = through.peak_mib()
        print(f"{name}: {peaks[name]:.1f} MiB, {peaks[name] / peaks['idle']:.2f} x idle")


if __name__ == "__main__":
    main()
