"""How long a held fault outlives a holder that is killed or frozen.

PYTHONPATH=clients/python/src BROWNOUT_BIN=BROWNOUT python3 bench/hold_release.py
"""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time

HOLDER = """
import brownout, sys
target = brownout.Brownout(sys.argv[1]).wrap(sys.argv[2])
target.hold("etcd-refused", params={"outage": "1h"})
print(target.address, flush=True)
input()
"""
ROUNDS = {signal.SIGKILL: 20, signal.SIGSTOP: 5}
GIVE_UP_SECONDS = 60


def accepts(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as client:
        return client.connect_ex((host, int(port))) == 0


def time_to_health(control: str, upstream: str, sent: signal.Signals) -> float:
    command = [sys.executable, "-c", HOLDER, control, upstream]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout
        address = holder.stdout.readline().strip()
        assert not accepts(address)
        start = time.monotonic()
        holder.send_signal(sent)
        while not accepts(address) and time.monotonic() < start + GIVE_UP_SECONDS:
            time.sleep(0.001)
        holder.kill()
        return time.monotonic() - start


def main() -> None:
    command = [os.environ["BROWNOUT_BIN"], "serve", "--control", "127.0.0.1:0", "--until-stdin-closes"]
    with (
        socket.create_server(("127.0.0.1", 0)) as upstream,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
    ):
        assert server.stdout
        control, address = json.loads(server.stdout.readline())["control"], f"127.0.0.1:{upstream.getsockname()[1]}"
        for sent, rounds in ROUNDS.items():
            times = [time_to_health(control, address, sent) for _ in range(rounds)]
            print(f"{sent.name}: median {statistics.median(times):.3f} s, worst {max(times):.3f} s of {rounds}")


if __name__ == "__main__":
    main()
