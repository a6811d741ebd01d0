"""Lists and watches ConfigMaps over HTTP/1.1 with the standard library, as small clients do.

When the ConfigMap `member` goes, it deletes `volume`. It is sound unless --flaw plants a mistake.
It reads the kubeconfig that Brownout writes, which must name a token file.
"""

import argparse
import base64
import http.client
import json
import os
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

FLAWS = [
    "",
    "knows-only-410",
    "keeps-version",
    "names-bookmarks",
    "parses-chunks",
    "reads-token-once",
    "needs-every-event",
]


class StatusError(Exception):
    def __init__(self, status: dict[str, Any]) -> None:
        super().__init__(status["message"])
        self.code = status["code"]
        causes = status.get("details", {}).get("causes", [])
        self.is_too_large = any(it.get("reason") == "ResourceVersionTooLarge" for it in causes)


class Informer:
    def __init__(self, namespace: str, flaw: str) -> None:
        config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.context = ssl.create_default_context(cadata=authority)
        self.host = urlsplit(cluster["server"]).netloc
        self.token_file = Path(config["users"][0]["user"]["tokenFile"])
        self.token = self.token_file.read_text()
        self.path = f"/api/v1/namespaces/{namespace}/configmaps"
        self.flaw = flaw
        self.version = "0"

    def request(self, method: str, rest: str) -> http.client.HTTPResponse:
        if self.flaw != "reads-token-once":
            self.token = self.token_file.read_text()
        connection = http.client.HTTPSConnection(self.host, context=self.context, timeout=600)
        headers = {"Authorization": f"Bearer {self.token}"}
        connection.request(method, self.path + rest, headers=headers)
        response = connection.getresponse()
        if response.status >= 400:
            raise StatusError(json.load(response))
        return response

    def list(self) -> None:
        try:
            page = json.load(self.request("GET", f"?resourceVersion={self.version}"))
        except StatusError as error:
            if error.is_too_large and self.flaw != "keeps-version":
                self.version = ""
            raise
        self.version = page["metadata"]["resourceVersion"]

    def lines(self) -> Iterator[bytes]:
        query = f"?watch=1&allowWatchBookmarks=true&resourceVersion={self.version}"
        response = self.request("GET", query)
        if self.flaw != "parses-chunks":
            yield from response
            return
        while size := int(response.fp.readline(), 16):
            yield from response.fp.read(size + 2).strip().splitlines()

    def watch(self) -> None:
        for line in self.lines():
            event = json.loads(line)
            kind, body = event["type"], event["object"]
            if kind == "ERROR":
                raise StatusError(body)
            self.version = body["metadata"]["resourceVersion"]
            if kind != "BOOKMARK" or self.flaw == "names-bookmarks":
                self.handle(kind, body["metadata"])

    def handle(self, kind: str, metadata: dict[str, Any]) -> None:
        is_going = kind == "MODIFIED" and "deletionTimestamp" in metadata
        is_gone = kind == "DELETED" and self.flaw != "needs-every-event"
        if metadata["name"] == "member" and (is_going or is_gone):
            self.request("DELETE", "/volume")

    def run(self) -> None:
        must_list = True
        while True:
            try:
                if must_list:
                    self.list()
                    must_list = False
                self.watch()
            except StatusError as error:
                print(f"the server said: {error}")
                must_list = must_list or error.code == 410 or self.flaw != "knows-only-410"
            time.sleep(0.3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--flaw", choices=FLAWS, default="")
    Informer(**vars(parser.parse_args())).run()
