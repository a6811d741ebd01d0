#!/usr/bin/env python3
"""Times how long a host stays faulted after its capturing Brownout gets a signal."""

import os
import signal
import socket
import statistics
import subprocess
import sys
import threading
import time

PROFILE = b"faults: [{target: etcd, inject: refuse}, {target: dns, inject: refuse}]"
SET_UP = """mount -t tmpfs none /run && ip link set lo up &&
nft 'add table inet other; add chain inet other out { type nat hook output priority -100; }
add rule inet other out tcp dport 9 redirect to 10' && exec "$@" inside"""
ROUNDS = {signal.SIGTERM: 20, signal.SIGHUP: 20, signal.SIGKILL: 20, signal.SIGSTOP: 3}


def echo(server: socket.socket) -> None:
    while True:
        server.sendto(*server.recvfrom(512))


def ruleset() -> bytes:
    return subprocess.check_output(["nft", "list", "ruleset"])


def flows(resolver: socket.socket) -> bool:
    try:
        resolver.send(b"ping")
        resolver.recv(512)
        socket.create_connection(("127.0.0.1", 2379), 0.1).close()
    except OSError:
        return False
    return True


def measure(brownout: str, number: signal.Signals, resolver: socket.socket) -> float:
    before = ruleset()
    command = [brownout, "serve", "--capture", "--profile", "-"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as serve:
        assert serve.stdin and serve.stdout
        serve.stdin.write(PROFILE)
        serve.stdin.close()
        assert serve.stdout.readline() and not flows(resolver)
        start = time.monotonic()
        serve.send_signal(number)
        while ruleset() != before or not flows(resolver):
            time.sleep(0.002)
        took = time.monotonic() - start
        serve.kill()
    return took


def main() -> None:
    if sys.argv[-1] != "inside":
        os.execvp("unshare", ["unshare", "--net", "--mount", "sh", "-c", SET_UP, "sh", *sys.argv])
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a private network"
    nameserver, resolver = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    nameserver.bind(("127.0.0.1", 53))
    threading.Thread(target=echo, args=[nameserver], daemon=True).start()
    resolver.connect(("127.0.0.1", 53))
    resolver.settimeout(0.05)
    with socket.create_server(("127.0.0.1", 2379), backlog=4096):
        for number, rounds in ROUNDS.items():
            times = [measure(sys.argv[1], number, resolver) for _ in range(rounds)]
            median, worst = statistics.median(times), max(times)
            print(f"{number.name}: median {median:.2f} s, worst {worst:.2f} s of {rounds}")


if __name__ == "__main__":
    main()
