"""Follows the key `a` through etcd's JSON gateway.

Usage: gateway_watcher.py HOST:PORT [expects-events | keeps-listening]
"""

import http.client
import json
import sys
import time
from typing import Any

KEY = "YQ=="


def post(address: str, route: str, message: dict[str, Any]) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(address, timeout=600)
    connection.request("POST", f"/v3/{route}", json.dumps(message))
    return connection.getresponse()


def main(address: str, flaw: str = "") -> None:
    while True:
        header = json.load(post(address, "kv/range", {"key": KEY}))["header"]
        create = {"key": KEY, "start_revision": int(header["revision"]) + 1}
        for line in post(address, "watch", {"create_request": create}):
            result = json.loads(line)["result"]
            if result.get("canceled") and not flaw:
                break
            if flaw == "expects-events" and not result.get("created"):
                print(len(result["events"]), "events")
        time.sleep(0.3)


if __name__ == "__main__":
    main(*sys.argv[1:])
