"""The whole life of two kinds of work, for when LIFE is in the environment.

Each Widget and each Gadget gets a finalizer, a ConfigMap that holds its `spec.replicas`, and the phase Ready. The
ConfigMap follows a change, and is deleted before the finalizer goes. A flawed subject polls, to notice an outage.
"""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from kubernetes import client
from widget_work import ERRORS, FLAW, GROUP, TIMEOUT, Work

PLURALS = ["widgets", "gadgets"]
FINALIZER = f"{GROUP}/parts"
Object = Mapping[str, Any]


class Life:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.had_outage = self.in_outage = False
        self.dropped: set[tuple[str, int]] = set()
        if FLAW:
            threading.Thread(target=self.notice_outages, daemon=True).start()

    def place(self, plural: str) -> tuple[str, ...]:
        return GROUP, "v1", self.work.namespace, plural

    def notice_outages(self) -> None:
        while True:
            try:
                for plural in PLURALS:
                    listed = self.work.custom.list_namespaced_custom_object(
                        *self.place(plural), _request_timeout=TIMEOUT
                    )
                    if self.in_outage:
                        self.dropped.update(map(revision, listed["items"]))
                self.in_outage = False
            except ERRORS:
                self.had_outage = self.in_outage = True
            time.sleep(0.3)

    def neglects(self, item: Object) -> bool:
        is_deleting = "deletionTimestamp" in item["metadata"]
        neglected = {
            "drops-work": self.in_outage or revision(item) in self.dropped,
            "second-controller-dead": item["kind"] == "Gadget",
            "stops-updating": not is_deleting and "phase" in item.get("status", {}),
            "stops-deleting": is_deleting,
        }
        return self.had_outage and bool(neglected.get(FLAW))

    def make(self, item: Object) -> dict[str, Any]:
        """Returns the status that is due."""
        status = {"observedGeneration": item["metadata"]["generation"]}
        if self.had_outage and FLAW == "gives-up":
            return {**status, "phase": "Failed"}
        core, namespace, name = self.work.core, self.work.namespace, part_name(item)
        part = {"metadata": {"name": name}, "data": {"replicas": str(item["spec"].get("replicas", 0))}}
        try:
            core.create_namespaced_config_map(namespace, part, _request_timeout=TIMEOUT)
        except client.ApiException as error:
            if error.status != 409:
                raise
            core.replace_namespaced_config_map(name, namespace, part, _request_timeout=TIMEOUT)
        return {**status, "phase": "Ready"}

    def clean_up(self, item: Object) -> None:
        with unless_gone():
            self.work.core.delete_namespaced_config_map(part_name(item), self.work.namespace, _request_timeout=TIMEOUT)

    def reconcile(self, plural: str, name: str) -> None:
        """For the subject that has no framework to keep its finalizer."""
        custom, path = self.work.custom, (*self.place(plural), name)
        with unless_gone():
            item = custom.get_namespaced_custom_object(*path, _request_timeout=TIMEOUT)
            metadata = item["metadata"]
            if self.neglects(item):
                return
            if "deletionTimestamp" in metadata:
                self.clean_up(item)
                metadata["finalizers"] = []
                custom.replace_namespaced_custom_object(*path, item, _request_timeout=TIMEOUT)
            elif "finalizers" not in metadata:
                metadata["finalizers"] = [FINALIZER]
                custom.replace_namespaced_custom_object(*path, item, _request_timeout=TIMEOUT)
            elif item.get("status", {}).get("observedGeneration") != metadata["generation"]:
                item["status"] = self.make(item)
                custom.replace_namespaced_custom_object_status(*path, item, _request_timeout=TIMEOUT)


def revision(item: Object) -> tuple[str, int]:
    return item["metadata"]["uid"], item["metadata"]["generation"]


def part_name(item: Object) -> str:
    return f"{item['kind'].lower()}-{item['metadata']['name']}"


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        if error.status != 404:
            raise
