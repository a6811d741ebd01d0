"""An operator that keeps a file for each Widget, as others keep a cloud resource, and removes it in a finalizer.

Usage: keeper.py NAMESPACE FOLDER [TRAIT]...

The file is named by the Widget's annotation `file`, or else by the Widget.

  slow        removing a file takes 7 s
  stuck       it never finishes its finalizer
  fragile     it exits after a 500
  labels      it copies each Widget's labels to the ConfigMap `shared`
"""

import sys
import time
from pathlib import Path
from typing import Any

from kubernetes import client, config

namespace, folder, *traits = sys.argv[1:]
config.load_kube_config()
custom = client.CustomObjectsApi()
WIDGETS = ("brownout.example", "v1", namespace, "widgets")


def reconcile(widget: dict[str, Any]) -> None:
    metadata = widget["metadata"]
    file = Path(folder, metadata.get("annotations", {}).get("file", metadata["name"]))

    def set_finalizers(*names: str) -> None:
        custom.patch_namespaced_custom_object(*WIDGETS, metadata["name"], {"metadata": {"finalizers": names}})

    if "deletionTimestamp" in metadata:
        if "stuck" not in traits:
            time.sleep(7 if "slow" in traits else 0)
            file.unlink(missing_ok=True)
            set_finalizers()
    elif "finalizers" not in metadata:
        if "labels" in traits:
            labels = {"metadata": {"labels": metadata.get("labels", {})}}
            client.CoreV1Api().patch_namespaced_config_map("shared", namespace, labels)
        set_finalizers("brownout.example/file")
        file.touch()
        print("keeping", file.name)


while True:
    try:
        for each in custom.list_namespaced_custom_object(*WIDGETS)["items"]:
            reconcile(each)
    except client.ApiException as error:
        if "fragile" in traits and error.status == 500:
            raise
    time.sleep(0.2)
