"""Marks each Widget Ready while it can count the ConfigMaps. Usage: lasting_operator.py NAMESPACE [FLAW...]

leaks-threads  each list starts a thread that never ends
leaks-watches  each list opens one more watch
never-resets   its pause doubles at each failure of its life
flips          it takes a failed read for "not ready"
loops          after a failed read, it writes a new status at each of its own events
elects         it is no flaw: it works only while it holds a Lease of 3 s
long-lease     it is no flaw: that Lease lasts 18 s
signs          it is no flaw: it puts its host name in the status
resumes        once it has led, it works whenever it can read the Lease
never-leads    only replica 1 ever takes the Lease
"""

import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from kubernetes import client, config, watch
from urllib3.exceptions import HTTPError

FAILURES = (client.ApiException, HTTPError, OSError)
namespace, *flaws = sys.argv[1:]
config.load_kube_config()
core, custom, leases = client.CoreV1Api(), client.CustomObjectsApi(), client.CoordinationV1Api()
WIDGETS = ("brownout.example", "v1", namespace, "widgets")
LEASE_SECONDS = 18 if "long-lease" in flaws else 3
leader = socket.gethostname() if "signs" in flaws else None
events: queue.Queue[None] = queue.Queue()
leads_until = 0.0 if "elects" in flaws else float("inf")


def spawn(action: Callable[[], object]) -> None:
    threading.Thread(target=action, daemon=True).start()


def hold_a_watch() -> None:
    while True:
        try:
            list(watch.Watch().stream(core.list_namespaced_secret, namespace))
        except FAILURES:
            time.sleep(0.05)


def inform() -> None:
    pause = 0.05
    while True:
        try:
            version = custom.list_namespaced_custom_object(*WIDGETS)["metadata"]["resourceVersion"]
            if "leaks-threads" in flaws:
                spawn(threading.Event().wait)
            if "leaks-watches" in flaws:
                spawn(hold_a_watch)
            pause = pause if "never-resets" in flaws else 0.05
            options = {"resource_version": version, "timeout_seconds": 300}
            for _ in watch.Watch().stream(custom.list_namespaced_custom_object, *WIDGETS, **options):
                events.put(None)
        except FAILURES as error:
            print("cannot watch:", type(error).__name__)
        time.sleep(pause)
        pause *= 2


def campaign() -> None:
    global leads_until
    me, seen, seen_at = socket.gethostname(), None, 0.0
    while True:
        began = time.monotonic()
        spec = {
            "holderIdentity": me,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}",
        }
        try:
            found = leases.list_namespaced_lease(namespace, _request_timeout=1).items
            if found and found[0].spec != seen:
                seen, seen_at = found[0].spec, began
            is_free = not found or found[0].spec.holder_identity == me or began > seen_at + LEASE_SECONDS
            if is_free and ("never-leads" not in flaws or os.environ["BROWNOUT_REPLICA"] == "1"):
                lease: Any = {"metadata": found[0].metadata if found else {"name": "lead"}, "spec": spec}
                if found:
                    leases.replace_namespaced_lease("lead", namespace, lease, _request_timeout=1)
                else:
                    leases.create_namespaced_lease(namespace, lease, _request_timeout=1)
                leads_until = began + 2
            elif "resumes" in flaws and leads_until:
                leads_until = began + 2
        except FAILURES as error:
            print("cannot campaign:", type(error).__name__)
        time.sleep(0.3)


def reconcile(is_looping: bool) -> bool:
    ready = "True"
    try:
        core.list_namespaced_config_map(namespace)
    except client.ApiException:
        if "flips" not in flaws and "loops" not in flaws:
            raise
        is_looping, ready = "loops" in flaws, str("flips" not in flaws)
    for widget in custom.list_namespaced_custom_object(*WIDGETS)["items"]:
        condition = {"type": "Ready", "status": ready, "message": str(time.time()) if is_looping else ""}
        # A leader has something to write all the time, so that two would show.
        is_due = "elects" in flaws or widget.get("status", {}).get("conditions") != [condition]
        if is_due and time.monotonic() < leads_until:
            status = {"status": {"conditions": [condition], "leader": leader}}
            custom.patch_namespaced_custom_object_status(*WIDGETS, widget["metadata"]["name"], status)
    return is_looping


print("starting", flush=True)
spawn(inform)
if "elects" in flaws:
    spawn(campaign)
is_looping = False
while True:
    try:
        events.get(timeout=0.5)
    except queue.Empty:
        pass
    try:
        is_looping = reconcile(is_looping)
    except FAILURES as error:
        print("cannot reconcile:", type(error).__name__)
