"""A program that writes about each Widget, and does no real work. It polls.

Usage: idler.py NAMESPACE TRAIT

  finalizer   it adds a finalizer, and takes that off again
  error       it reports that a server of its own is down
  lock        it creates a leader-election ConfigMap with the Widget's name
"""

import contextlib
import sys
import time
from typing import Any

from kubernetes import client, config

namespace, trait = sys.argv[1:]
config.load_kube_config()
custom = client.CustomObjectsApi()
WIDGETS = ("brownout.example", "v1", namespace, "widgets")
locked: set[str] = set()


def react(widget: dict[str, Any]) -> None:
    metadata = widget["metadata"]
    name = metadata["name"]
    if trait == "finalizer" and ("deletionTimestamp" in metadata) == ("finalizers" in metadata):
        finalizers = [] if "finalizers" in metadata else ["brownout.example/idle"]
        custom.patch_namespaced_custom_object(*WIDGETS, name, {"metadata": {"finalizers": finalizers}})
    elif trait == "error" and "status" not in widget:
        condition = {"type": "Synced", "status": "False", "reason": "FetchFailed", "message": "503 from the vault"}
        custom.patch_namespaced_custom_object_status(*WIDGETS, name, {"status": {"conditions": [condition]}})
    elif trait == "lock" and name not in locked:
        lock = {"name": name, "annotations": {"control-plane.alpha.kubernetes.io/leader": "{}"}}
        client.CoreV1Api().create_namespaced_config_map(namespace, {"metadata": lock})
        locked.add(name)


while True:
    with contextlib.suppress(client.ApiException):
        for each in custom.list_namespaced_custom_object(*WIDGETS)["items"]:
            react(each)
    time.sleep(0.2)
