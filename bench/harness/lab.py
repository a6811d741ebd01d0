"""Starts servers and proxies on loopback, and stops them all."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brownout
from brownout.v1 import control_pb2

TOKEN = "bench-token"
# Rules of a kind that each protocol really has to try.
MISSES = {
    "tcp": "inject: {latency: {delay: 1s}}, match: {client: 192.0.2.%d}",
    "dns": "inject: nxdomain, match: {name: 'miss-%d-*'}",
    "etcd": "inject: {etcdError: timeout}, match: {key: '/miss-%d/*'}",
    "kubernetes": "inject: {status: {code: 500}}, match: {verb: get, resource: pods, name: 'miss-%d-*'}",
}


def baseline() -> str:
    if "BASELINE_BIN" not in os.environ:
        raise SystemExit("there is no baseline: build the commit to compare with, and name its binary in BASELINE_BIN")
    return os.environ["BASELINE_BIN"]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def port(address: str) -> str:
    return address.partition(":")[2]


def output(command: str) -> str:
    return subprocess.check_output(command.split(), text=True, stderr=subprocess.DEVNULL)


def load(command: str, address: str, flags: str) -> dict[str, float]:
    return dict(json.loads(output(f"load -address {address} {flags} {command}")))


def misses(protocol: str, count: int) -> str:
    return "faults:\n" + "".join(f"- {{target: t, {MISSES[protocol] % (n % 250)}}}\n" for n in range(count))


@dataclass
class Server:
    address: str
    process: subprocess.Popen[bytes]
    control: Any = None

    def kibibytes(self, field: str = "VmRSS") -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0])

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def cpu_seconds(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9

    def apply(self, profile: str) -> int:
        return int(self.control.Apply(control_pb2.ApplyRequest(text=profile)).id)

    def clear(self, run: int) -> None:
        self.control.Clear(control_pb2.ClearRequest(id=run))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Lab(contextlib.ExitStack[bool | None]):
    def __init__(self, seconds: int) -> None:
        super().__init__()
        self.seconds = seconds
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.pem, self.crt, self.key = (self.folder / f"server.{kind}" for kind in ("pem", "crt", "key"))
        output(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
            f" -addext subjectAltName=IP:127.0.0.1 -keyout {self.key} -out {self.crt}"
        )
        self.pem.write_text(self.crt.read_text() + self.key.read_text())
        self.tls = f",cert={self.crt},key={self.key},upstream-ca={self.crt}"

    def file(self, text: str) -> str:
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
            file.write(text)
        return file.name

    def start(self, command: str, address: str, stdout: int = subprocess.DEVNULL) -> Server:
        """Returns once `address` accepts."""
        dying_with_us = ["setpriv", "--pdeathsig", "KILL", *command.split()]
        server = Server(address, subprocess.Popen(dying_with_us, stdout=stdout, stderr=subprocess.DEVNULL))
        self.callback(server.stop)
        for _ in range(3000):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", int(port(address)))):
                return server
            if server.process.poll() is not None:
                break
            time.sleep(0.02)
        raise SystemExit(f"this did not start: {command}")

    def echo(self) -> str:
        address = free_address()
        return self.start(f"load -address {address} echo", address).address

    def coredns(self) -> str:
        address = free_address()
        zone = self.file("$ORIGIN test.\n@ 60 SOA ns admin 1 60 60 60 60\nweb 60 A 192.0.2.1\n")
        corefile = self.file(f"test:{port(address)} {{\n bind 127.0.0.1\n file {zone}\n}}\n")
        return self.start(f"coredns -conf {corefile}", address).address

    def etcd(self) -> str:
        address = free_address()
        urls = f"--listen-client-urls http://{address} --advertise-client-urls http://{address}"
        flags = f"--data-dir {self.folder}/etcd --listen-peer-urls http://127.0.0.1:0"
        return self.start(f"etcd {urls} {flags}", address).address

    def apiserver(self) -> str:
        address, tokens = free_address(), self.file(f"{TOKEN},admin,1,system:masters\n")
        self.start(
            f"kube-apiserver --etcd-servers http://{self.etcd()} --secure-port {port(address)}"
            " --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none"
            f" --tls-cert-file {self.crt} --tls-private-key-file {self.key} --token-auth-file {tokens}"
            f" --service-account-key-file {self.crt} --service-account-signing-key-file {self.key}"
            " --service-account-issuer https://bench.test --authorization-mode RBAC"
            " --service-cluster-ip-range 10.0.0.0/24",
            address,
        )
        self.curl(address, "/api/v1/namespaces/default", "--retry 30 --retry-all-errors --retry-delay 1")
        return address

    def curl(self, address: str, path: str, flags: str) -> str:
        return output(
            f"curl -sfo /dev/null --cacert {self.crt} --oauth2-bearer {TOKEN} {flags} https://{address}{path}"
        )

    def haproxy(self, lines: str, bind: str = "") -> Server:
        address = free_address()
        config = (
            "global\n maxconn 4200\ndefaults\n timeout connect 10s\n timeout client 1h\n timeout server 1h\n"
            f"listen only\n bind {address} {bind}\n {lines}\n"
        )
        return self.start(f"haproxy -f {self.file(config)}", address)

    def haproxy_tcp(self, upstream: str, splice: bool = False) -> Server:
        splicing = " option splice-request\n option splice-response\n" if splice else ""
        return self.haproxy(f"mode tcp\n{splicing} server only {upstream}")

    def toxiproxy(self, upstream: str, latency_ms: int = 0) -> Server:
        api, address = free_address(), free_address()
        config = self.file(json.dumps([{"name": "t", "listen": address, "upstream": upstream, "enabled": True}]))
        server = self.start(f"env LOG_LEVEL=fatal toxiproxy -host 127.0.0.1 -port {port(api)} -config {config}", api)
        if latency_ms:
            toxic = json.dumps({"type": "latency", "attributes": {"latency": latency_ms}}).encode()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"http://{api}/proxies/t/toxics", toxic).close()
        return Server(address, server.process)

    def brownout(
        self, upstream: str, protocol: str = "tcp", profile: str = "", more: str = "", binary: str = ""
    ) -> Server:
        control = free_address()
        target = f"name=t,upstream={upstream},protocol={protocol}{more}"
        command = f"{binary or os.environ['BROWNOUT_BIN']} serve --control {control} --target {target}"
        server = self.start(command, control, subprocess.PIPE)
        assert server.process.stdout
        server.address = json.loads(server.process.stdout.readline())["targets"]["t"][0]
        server.control = brownout.Brownout(control).control
        if profile:
            server.apply(profile)
        return server

    def brownouts(self, upstream: str, protocol: str = "tcp", more: str = "") -> dict[str, str]:
        profiles = {"Brownout": "", "Brownout, 100 rules": misses(protocol, 100)}
        servers = {name: self.brownout(upstream, protocol, profile, more) for name, profile in profiles.items()}
        if "BASELINE_BIN" in os.environ:
            servers["baseline"] = self.brownout(upstream, protocol, more=more, binary=baseline())
        return {name: server.address for name, server in servers.items()}
