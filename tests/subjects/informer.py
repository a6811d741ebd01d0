"""Lists ConfigMaps and watches them over WebSocket, with no framework to do it right.

It is sound unless --flaw plants a mistake. It reads the kubeconfig that Brownout writes.
"""

import argparse
import base64
import json
import os
import ssl
import tempfile
import time
import urllib.request
from pathlib import Path

import websocket

FLAWS = ["", "hot-loop", "no-timeout", "give-up", "no-relist"]


def connect() -> tuple[str, ssl.SSLContext]:
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    context = ssl.create_default_context(cadata=authority)
    with tempfile.NamedTemporaryFile() as pem:
        pem.writelines(base64.b64decode(user[f"client-{it}-data"]) for it in ("certificate", "key"))
        pem.flush()
        context.load_cert_chain(pem.name)
    return cluster["server"], context


def watch(url: str, context: ssl.SSLContext, timeout: float | None) -> None:
    """Returns when the server says that the resourceVersion is too old."""
    url = url.replace("https", "wss", 1)
    stream = websocket.create_connection(url, timeout, sslopt={"context": context})
    try:
        while json.loads(stream.recv())["type"] != "ERROR":
            pass
    finally:
        stream.close(timeout=0)


def main(namespace: str, flaw: str) -> None:
    server, context = connect()
    url = f"{server}/api/v1/namespaces/{namespace}/configmaps"
    timeout = None if flaw == "no-timeout" else 3
    version = None
    while True:
        try:
            if version is None:
                with urllib.request.urlopen(url, timeout=timeout, context=context) as reply:
                    version = json.load(reply)["metadata"]["resourceVersion"]
            watch(f"{url}?watch=true&resourceVersion={version}", context, timeout)
            if flaw != "no-relist":
                version = None
        except (OSError, ValueError, websocket.WebSocketException) as error:
            print(f"the watch failed: {error}")
            if flaw == "give-up" and "429" in str(error):
                time.sleep(3600)
        time.sleep(0.005 if flaw == "hot-loop" else 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--flaw", choices=FLAWS, default="")
    main(**vars(parser.parse_args()))
