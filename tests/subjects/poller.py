"""An operator on the official client that polls for Widgets, and keeps a ConfigMap for each.

Usage: poller.py NAMESPACE [TRAIT]...

  singleton   only the Widget `a` is its business
  content     it never looks at a ConfigMap again, and acts only on a changed spec
  heartbeat   it stamps the status of every Widget in each round
  typed       it also keeps a Secret whose type, which cannot change, is the Widget's color
  idle        it only polls
  dies        after one failed call, only its polling and its heartbeat go on
"""

import json
import sys
import time
from typing import Any

from kubernetes import client, config

namespace, *traits = sys.argv[1:]
config.load_kube_config()
custom = client.CustomObjectsApi()
core = client.CoreV1Api()
WIDGETS = ("brownout.example", "v1", namespace, "widgets")
generations: dict[str, int] = {}


def keep_secret(owner: dict[str, str], kind: str) -> None:
    body = {"metadata": {"name": owner["name"], "ownerReferences": [owner]}, "type": kind}
    found = core.list_namespaced_secret(namespace, field_selector=f"metadata.name={owner['name']}")
    if not found.items:
        core.create_namespaced_secret(namespace, body)
    elif found.items[0].type != kind:
        core.replace_namespaced_secret(owner["name"], namespace, body)


def reconcile(widget: dict[str, Any]) -> None:
    metadata = widget["metadata"]
    name, uid = metadata["name"], metadata["uid"]
    if "content" in traits and generations.get(uid) == metadata["generation"]:
        return
    # The name says nothing of its owner.
    settings = f"settings-{uid[:8]}-{metadata['generation']}" if "singleton" not in traits else "a"
    owner = {"apiVersion": widget["apiVersion"], "kind": "Widget", "name": name, "uid": uid}
    body = {
        "metadata": {"name": settings, "ownerReferences": [owner]},
        "data": {"spec": json.dumps(widget["spec"])},
    }
    found = core.list_namespaced_config_map(namespace, field_selector=f"metadata.name={settings}")
    if not found.items:
        core.create_namespaced_config_map(namespace, body)
    elif found.items[0].metadata.owner_references[0].uid != uid or "content" in traits:
        core.replace_namespaced_config_map(settings, namespace, body)
    if "typed" in traits:
        keep_secret(owner, widget["spec"]["style"]["color"])
    generations[uid] = metadata["generation"]


is_working = "idle" not in traits
while True:
    try:
        for each in custom.list_namespaced_custom_object(*WIDGETS)["items"]:
            own_name = each["metadata"]["name"]
            if "heartbeat" in traits:
                stamp = {"status": {"seen": time.time()}}
                custom.patch_namespaced_custom_object_status(*WIDGETS, own_name, stamp)
            if is_working and (own_name == "a" or "singleton" not in traits):
                reconcile(each)
    except client.ApiException as error:
        print("failed:", error.status)
        is_working &= "dies" not in traits or error.status != 500
    time.sleep(0.5)
