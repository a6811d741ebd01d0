"""Each comparison: who takes part, and how one turn is measured."""

import functools
import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from .lab import Lab, Server, free_address, load, misses, output, port

LATENCY = "faults: [{target: t, inject: {latency: {delay: 100ms}}}]"
POD = "/api/v1/namespaces/default/pods/web"
IDLE_CONNECTIONS = 4000


@dataclass
class Comparison:
    title: str
    contenders: dict[str, Callable[[], float]]
    notes: Callable[[], list[str]] = list


def each(addresses: dict[str, str], measure: Callable[[str], float]) -> dict[str, Callable[[], float]]:
    return {name: functools.partial(measure, address) for name, address in addresses.items()}


def number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    if not found:
        raise SystemExit(f"`{pattern}` is not in:\n{text}")
    return float(found[1])


def tcp_proxies(lab: Lab, origin: str, splice: bool = False) -> dict[str, str]:
    peers = {"HAProxy": lab.haproxy_tcp(origin, splice).address, "Toxiproxy": lab.toxiproxy(origin).address}
    return peers | lab.brownouts(origin)


def iperf(lab: Lab) -> tuple[str, Callable[[str], float]]:
    origin = free_address()
    lab.start(f"iperf3 --server --bind 127.0.0.1 --port {port(origin)}", origin)

    def gigabits(address: str) -> float:
        # The server takes one test at a time, and a delayed proxy is slow to end the last.
        time.sleep(0.5)
        report = output(f"iperf3 --json --reverse --client 127.0.0.1 --port {port(address)} --time {lab.seconds}")
        return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 1e9

    return origin, gigabits


def bulk(lab: Lab) -> Comparison:
    origin, gigabits = iperf(lab)
    return Comparison("TCP bulk, Gbit/s", each(tcp_proxies(lab, origin, splice=True), gigabits))


def delayed_bulk(lab: Lab) -> Comparison:
    origin, gigabits = iperf(lab)
    servers = {"Toxiproxy": lab.toxiproxy(origin, 100), "Brownout": lab.brownout(origin, profile=LATENCY)}
    return Comparison(
        "TCP bulk under a latency of 100 ms, Gbit/s",
        each({name: server.address for name, server in servers.items()}, gigabits),
        lambda: [f"{name} peaked at {server.kibibytes('VmHWM') >> 10} MiB" for name, server in servers.items()],
    )


def http_origin(lab: Lab) -> str:
    return lab.haproxy("mode http\n http-request return content-type text/plain string ok").address


def wrk_rate(lab: Lab, address: str, flags: str = "") -> float:
    report = output(f"wrk --threads 1 --connections 32 --duration {lab.seconds} {flags} http://{address}/")
    return number(r"Requests/sec: +([\d.]+)", report)


def wrk(lab: Lab, title: str, flags: str) -> Comparison:
    return Comparison(title, each(tcp_proxies(lab, http_origin(lab)), lambda address: wrk_rate(lab, address, flags)))


def requests(lab: Lab) -> Comparison:
    return wrk(lab, "TCP requests a second, on 32 connections", "")


def connections(lab: Lab) -> Comparison:
    # wrk wants the space, which `output` would split at.
    script = lab.file('wrk.headers["Connection"] = "close"')
    return wrk(lab, "New TCP connections a second", f"--script {script}")


def h2_origin(lab: Lab) -> str:
    body = lab.file(json.dumps({"kind": "Pod", "padding": "x" * 1000}))
    answer = f"mode http\n http-request return content-type application/json file {body}"
    return lab.haproxy(answer, f"ssl crt {lab.pem} alpn h2").address


def h2load(address: str, seconds: int, pods: int = 1) -> str:
    others = "".join(f" {POD}-{index}" for index in range(1, pods))
    return f"h2load --clients 8 --max-concurrent-streams 16 --duration {seconds} https://{address}{POD}{others}"


def kubernetes(lab: Lab, pods: int) -> Comparison:
    """Repeats of a call are cheaper to record, so it is measured with and without them."""
    origin = h2_origin(lab)
    peer = lab.haproxy(f"mode http\n server only {origin} ssl ca-file {lab.crt} alpn h2", f"ssl crt {lab.pem} alpn h2")

    def rate(address: str) -> float:
        return number(r"status codes: (\d+) 2xx", output(h2load(address, lab.seconds, pods))) / lab.seconds

    addresses = {"HAProxy": peer.address} | lab.brownouts(origin, "kubernetes", lab.tls)
    title = f"Kubernetes requests a second over HTTP/2 and TLS, 8 connections of 16, for {pods} pod(s) in turn"
    return Comparison(title, each(addresses, rate))


def dns(lab: Lab) -> Comparison:
    origin, peer = lab.coredns(), free_address()
    config = f'setSecurityPollSuffix("")\nsetLocal("{peer}")\nnewServer("{origin}"):setUp()'
    lab.start(f"dnsdist --supervised --disable-syslog --config {lab.file(config)}", peer)
    addresses, queries, lost = (
        {"dnsdist": peer} | lab.brownouts(origin, "dns"),
        lab.file("web.test A\n"),
        Counter[str](),
    )

    def rate(address: str) -> float:
        report = output(f"dnsperf -s 127.0.0.1 -p {port(address)} -d {queries} -l {lab.seconds}")
        lost[address] += int(number(r"Queries lost: +(\d+)", report))
        return number(r"Queries per second: +([\d.]+)", report)

    return Comparison(
        "DNS queries a second",
        each(addresses, rate),
        lambda: [f"{name} lost {lost[at]}" for name, at in addresses.items()],
    )


def hold_idle(server: Server, count: int) -> int:
    """The server's memory while it has that many connections."""
    command = f"load -address {server.address} -count {count} idle".split()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline()
        time.sleep(1)
        kibibytes = server.kibibytes()
        holder.communicate()
    return kibibytes


def memory(lab: Lab) -> Comparison:
    origin, idle = lab.echo(), {}

    def growth(name: str, start: Callable[[str], Server]) -> float:
        server = start(origin)
        idle[name] = hold_idle(server, 10)
        grown = hold_idle(server, IDLE_CONNECTIONS) - idle[name]
        server.stop()
        return grown / IDLE_CONNECTIONS

    starts: dict[str, Callable[[str], Server]] = {
        "HAProxy": lab.haproxy_tcp,
        "Brownout": lab.brownout,
        "Brownout, 100 rules": functools.partial(lab.brownout, profile=misses("tcp", 100)),
    }
    return Comparison(
        f"KiB for each of {IDLE_CONNECTIONS} idle TCP connections",
        {name: functools.partial(growth, name, start) for name, start in starts.items()},
        lambda: [f"{name} idles at {kibibytes * 1024 / 1e6:.1f} MB" for name, kibibytes in idle.items()],
    )


def latency(lab: Lab) -> Comparison:
    origin, least = lab.echo(), dict[str, float]()
    addresses = {
        "Toxiproxy": lab.toxiproxy(origin, 100).address,
        "Brownout": lab.brownout(origin, profile=LATENCY).address,
    }

    def error(address: str) -> float:
        result = load("latency", address, f"-count 200 -for {lab.seconds}s")
        least[address] = min(least.get(address, 1e9), result["least"])
        return result["p99"]

    return Comparison(
        "p99 error in ms of a latency of 100 ms, on 200 connections",
        each(addresses, error),
        lambda: [f"{name}'s least error was {least[at]:+.2f} ms" for name, at in addresses.items()],
    )


def apply(lab: Lab) -> Comparison:
    """The fault is in force when `Apply` returns, so the call's time is an upper bound."""
    origin = h2_origin(lab)
    server = lab.brownout(origin, "kubernetes", misses("kubernetes", 100), lab.tls)

    def p99() -> float:
        times = []
        with subprocess.Popen(h2load(server.address, lab.seconds * 2).split(), stdout=subprocess.DEVNULL) as traffic:
            while traffic.poll() is None:
                start = time.perf_counter()
                run = server.apply(misses("kubernetes", 1))
                times.append(time.perf_counter() - start)
                server.clear(run)
                time.sleep(0.01)
        return sorted(times)[len(times) * 99 // 100] * 1000

    return Comparison("p99 of Apply in ms, under the full Kubernetes load", {"Brownout, 100 rules": p99})


def etcd(lab: Lab, method: str) -> Comparison:
    origin = lab.etcd()
    time.sleep(2)
    load("put", origin, "-for 100ms")
    # A relay that reads nothing shows what any third process costs.
    addresses = {"direct": origin, "HAProxy, as TCP": lab.haproxy_tcp(origin).address} | lab.brownouts(origin, "etcd")
    return Comparison(
        f"etcd {method}s a second, 32 at a time",
        each(addresses, lambda address: load(method, address, f"-count 32 -for {lab.seconds}s")["rate"]),
    )


def big_list(lab: Lab) -> Comparison:
    origin, path = lab.apiserver(), "/api/v1/namespaces/default/configmaps"
    body = lab.file(json.dumps({"metadata": {"generateName": "big-"}, "data": {"padding": "x" * 500_000}}))
    for _ in range(100):
        lab.curl(origin, path, f"--json @{body}")
    addresses = {"direct": origin} | lab.brownouts(origin, "kubernetes", lab.tls)
    return Comparison(
        "Seconds for a list of 50 MB from kube-apiserver",
        each(addresses, lambda address: float(lab.curl(address, path, "--user-agent bench --write-out %{time_total}"))),
    )


ALL: dict[str, Callable[[Lab], Comparison]] = {
    "bulk": bulk,
    "requests": requests,
    "connections": connections,
    "kubernetes": functools.partial(kubernetes, pods=1),
    "many-pods": functools.partial(kubernetes, pods=1000),
    "dns": dns,
    "memory": memory,
    "latency": latency,
    "delayed-bulk": delayed_bulk,
    "apply": apply,
    "put": functools.partial(etcd, method="put"),
    "range": functools.partial(etcd, method="range"),
    "list": big_list,
}
