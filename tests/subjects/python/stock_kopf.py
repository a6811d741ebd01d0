"""Watches ConfigMaps with kopf, as it comes. Its argument is a namespace."""

import sys
from typing import Any

import kopf


@kopf.on.event("", "v1", "configmaps")
def show(name: str | None, **_: Any) -> None:
    print("saw", name)


kopf.configure()
print("starting")
kopf.run(standalone=True, namespaces=[sys.argv[1]])
