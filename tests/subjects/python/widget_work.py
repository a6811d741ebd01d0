"""What the kopf operator and the plain one share: their calls at start-up, and the work for one Widget.

It is done with the official client. FLAW in the environment plants a mistake.
"""

import os
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import urllib3
from kubernetes import client, config

FLAWS = {
    "": "is sound",
    "exit-at-startup": "exits when its first lookup or call fails",
    "ignore-retry-after": "keeps its own pace whatever the server says",
    "strict-discovery": "needs every API group to answer",
    "needs-crd": "looks for its CRD only once",
    "dead-worker": "does no more work once a call has failed, although its watch comes back",
    "lost-watch": "never watches again once a watch has ended or been throttled",
    "swallow-error": "drops a failed write",
    "duplicate": "creates under a generated name, so a repeat makes two",
    "nil-pointer": "assumes that the optional spec.style is there",
    "ready-too-soon": "reports Ready before the ConfigMap exists",
    # These need LIFE, and begin with the first outage.
    "gives-up": "marks all work Failed",
    "drops-work": "loses what was asked during an outage, and does later work",
    "second-controller-dead": "serves Widgets, and no Gadgets",
    "stops-updating": "creates and deletes, and follows no change",
    "stops-deleting": "keeps its finalizer for ever",
}
FLAW = os.environ.get("FLAW", "")
LIFE = "LIFE" in os.environ
GROUP = "brownout.example"
ERRORS = (client.ApiException, urllib3.exceptions.HTTPError, OSError)
TIMEOUT = 15


class Work:
    def __init__(self, namespace: str) -> None:
        if FLAW not in FLAWS:
            sys.exit(f"FLAW must be one of {list(FLAWS)}")
        settings = client.Configuration()
        config.load_kube_config(client_configuration=settings)
        # urllib3 would hide a short fault from these flaws.
        if FLAW in ("exit-at-startup", "ignore-retry-after", "lost-watch"):
            settings.retries = False
        self.api = client.ApiClient(settings)
        self.core = client.CoreV1Api(self.api)
        self.custom = client.CustomObjectsApi(self.api)
        self.namespace = namespace
        self.widgets = (GROUP, "v1", namespace, "widgets")

    def start_up(self) -> None:
        print("starting", flush=True)
        # Time zero comes when Brownout has read that line.
        time.sleep(0.5)
        if name := os.environ.get("RESOLVE"):
            persist(lambda: ThreadPoolExecutor().submit(socket.getaddrinfo, name, 80).result(timeout=1.5))
        persist(lambda: self.probe(timeout=2))
        if FLAW == "strict-discovery":
            for group in client.ApisApi(self.api).get_api_versions().groups:
                self.custom.get_api_resources(group.name, group.versions[0].version)

    def probe(self, timeout: float) -> None:
        self.core.read_namespace(self.namespace, _request_timeout=timeout)

    def reconcile(self, name: str) -> None:
        try:
            widget = self.custom.get_namespaced_custom_object(*self.widgets, name, _request_timeout=TIMEOUT)
            if widget.get("status", {}).get("ready"):
                return
            steps = [self.create_config_map, self.mark_ready]
            for step in reversed(steps) if FLAW == "ready-too-soon" else steps:
                step(widget)
        except client.ApiException as error:
            if error.status != 404 and FLAW != "swallow-error":
                raise

    def create_config_map(self, widget: dict[str, Any]) -> None:
        name = widget["metadata"]["name"]
        spec = widget["spec"]
        style = spec["style"] if FLAW == "nil-pointer" else spec.get("style", {})
        naming = {"generateName": f"{name}-"} if FLAW == "duplicate" else {"name": name}
        owner = {"apiVersion": f"{GROUP}/v1", "kind": "Widget", "name": name, "uid": widget["metadata"]["uid"]}
        metadata = {**naming, "labels": {"widget": name}, "ownerReferences": [owner]}
        body = {"metadata": metadata, "data": {"color": style.get("color", "grey")}}
        try:
            self.core.create_namespaced_config_map(self.namespace, body, _request_timeout=TIMEOUT)
        except client.ApiException as error:
            if error.status != 409:
                raise

    def mark_ready(self, widget: dict[str, Any]) -> None:
        name = widget["metadata"]["name"]
        ready = {**widget, "status": {"ready": True}}
        self.custom.replace_namespaced_custom_object_status(*self.widgets, name, ready, _request_timeout=TIMEOUT)


def persist(call: Callable[[], object]) -> None:
    while True:
        try:
            call()
            return
        except ERRORS as error:
            if FLAW == "exit-at-startup":
                sys.exit(f"cannot start: {error!r}")
            print(f"WARNING: {error!r}", flush=True)
            time.sleep(0.1 if FLAW == "ignore-retry-after" else 1.5)
