"""The cluster and the nameserver that runs share, and one run on them."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .cells import SUBJECTS, Cell

COREFILE = ".:%d {\n bind 127.0.0.1\n hosts {\n 192.0.2.1 etcd-0.test\n no_reverse\n }\n}\n"
CLUSTERS_AT_ONCE = threading.Semaphore(4)


@dataclass
class Stage:
    brownout: Path
    out: Path
    kubeconfig: Path
    nameserver: str

    def run(self, cell: Cell, clock: str) -> dict[str, Any]:
        """Its log and journal stay in `out`. On a cluster of its own, a Go subject gets the fast clock."""
        namespace = f"run-{uuid.uuid4().hex[:8]}"
        stem = self.out / cell.name.replace("/", "_")
        report = Path(f"{stem}.json")
        report.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            if cell.needs_own_cluster(clock):
                stack.enter_context(CLUSTERS_AT_ONCE)
                namespace = "default"
                flags = ["--local-cluster", *(f"--apply={SUBJECTS / crd}" for crd in ("widgets.yaml", "gadgets.yaml"))]
            else:
                self.create_namespace(namespace)
                flags = ["--kubeconfig", str(self.kubeconfig)]
            work = Path(folder) / "work.yaml"
            sample = SUBJECTS / ("widget-and-gadget.yaml" if cell.row.whole_life else "widget.yaml")
            work.write_text(sample.read_text().replace("metadata: {", f"metadata: {{namespace: {namespace}, "))
            flags += ["--work", str(work), "--clock", clock]
            # Under load, loading Python's modules or Java's classes would outlast a fault at start-up.
            flags += ["--start-when", "starting$"] * (cell.framework in ("kopf", "python", "fabric8"))
            flags += ["--report", str(report), "--journal", f"{stem}.jsonl"]
            flags += [
                f"--set={name}={value.replace('NAMESPACE', namespace)}" for name, value in cell.row.params.items()
            ]
            if cell.row.resolves_name:
                flags += ["--target", f"name=dns,protocol=dns,upstream={self.nameserver}"]
            subject = cell.command(namespace, self.brownout.parent / "examples")
            load = os.getloadavg()[0]
            with open(f"{stem}.log", "w") as log:
                command = [str(self.brownout), "run", cell.row.profile, *flags, "--", *subject]
                code = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode
        runs = json.loads(report.read_text())["runs"] if report.exists() else []
        run = runs[0] if runs else {"verdict": "error", "summary": f"exit {code} with no verdict"}
        result = {key: run.get(key) for key in ("verdict", "judgedOn", "summary", "seconds", "clock")}
        return {"cell": cell.name, **result, "load": round((load + os.getloadavg()[0]) / 2, 1)}

    def create_namespace(self, name: str) -> None:
        command = ["kubectl", "--kubeconfig", str(self.kubeconfig), "create", "--raw", "/api/v1/namespaces", "-f", "-"]
        subprocess.run(
            command, input=json.dumps({"metadata": {"name": name}}), text=True, capture_output=True, check=True
        )


@contextlib.contextmanager
def background(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def open_stage(brownout: Path, out: Path) -> Iterator[Stage]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        corefile = Path(name) / "Corefile"
        corefile.write_text(COREFILE % port)
        cluster = [str(brownout), "cluster", "--until-stdin-closes"]
        cluster += [f"--apply={SUBJECTS / crd}" for crd in ("widgets.yaml", "gadgets.yaml")]
        with (
            subprocess.Popen(cluster, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
            background(["coredns", "-conf", str(corefile)], out / "nameserver.log"),
        ):
            if not holder.stdout or not (greeting := holder.stdout.readline()):
                raise SystemExit("the cluster did not start")
            yield Stage(brownout, out, Path(json.loads(greeting)["kubeconfig"]), f"127.0.0.1:{port}")
