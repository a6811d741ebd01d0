"""Keeps one VM at https://cloud.test for each Widget. Usage: vm_operator.py NAMESPACE [FLAW]

blind-create   it looks for its VM only in its own status, and sends no token
trusts-list    it believes a list that lacks the VM that it has just made, and sends no token
no-timeout     it waits for the cloud for ever
hot-loop       it tries again at once
"""

import base64
import json
import os
import ssl
import sys
import tempfile
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

namespace, flaw = [*sys.argv[1:], ""][:2]
with open(os.environ["KUBECONFIG"]) as file:
    config = json.load(file)
cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
to_cluster = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
with tempfile.NamedTemporaryFile() as identity:
    identity.write(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
    identity.flush()
    to_cluster.load_cert_chain(identity.name)
to_cloud = ssl.create_default_context()


def call(method: str, url: str, body: object, context: ssl.SSLContext, timeout: float | None) -> Any:
    headers = {"Content-Type": "application/merge-patch+json"}
    request = Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    with urlopen(request, context=context, timeout=timeout) as reply:
        return json.load(reply)


def widgets(method: str, path: str = "", body: object = None) -> Any:
    url = f"{cluster['server']}/apis/brownout.example/v1/namespaces/{namespace}/widgets{path}"
    return call(method, url, body, to_cluster, 5)


def cloud(method: str, path: str, body: object = None) -> Any:
    return call(method, f"https://cloud.test{path}", body, to_cloud, None if flaw == "no-timeout" else 2)


def reconcile(widget: dict[str, Any]) -> None:
    metadata, known = widget["metadata"], widget.get("status", {}).get("vm")
    name, uid = metadata["name"], metadata["uid"]
    if "finalizers" not in metadata:
        widgets("PATCH", f"/{name}", {"metadata": {"finalizers": ["brownout.example/vm"]}})
    if "deletionTimestamp" in metadata:
        for id_ in {known, *(vm["id"] for vm in cloud("GET", f"/vms?owner={uid}")["vms"])} - {None}:
            try:
                cloud("DELETE", f"/vms/{id_}")
            except HTTPError as error:
                if error.code != 404:
                    raise
        widgets("PATCH", f"/{name}", {"metadata": {"finalizers": None}})
    elif not (known if flaw == "blind-create" else cloud("GET", f"/vms?owner={uid}")["vms"]) or not known:
        token = {} if flaw in ("blind-create", "trusts-list") else {"token": uid}
        made = cloud("POST", "/vms", {"name": name, "owner": uid, **token})
        widgets("PATCH", f"/{name}/status", {"status": {"vm": made["id"]}})


while True:
    pause = 0.5
    try:
        for each in widgets("GET")["items"]:
            reconcile(each)
    except OSError as error:
        print("WARNING:", error, flush=True)
        pause = 0 if flaw == "hot-loop" else 1
    time.sleep(pause)
