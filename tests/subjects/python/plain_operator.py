"""A Widget operator on the official Python client alone. Its argument is a namespace."""

import queue
import sys
import threading
import time

from kubernetes import watch
from widget_work import ERRORS, FLAW, Work

work = Work(sys.argv[1])
pending: queue.Queue[str] = queue.Queue()
has_failed = threading.Event()


def serve() -> None:
    while True:
        name = pending.get()
        if FLAW == "dead-worker" and has_failed.is_set():
            return
        try:
            work.reconcile(name)
        except ERRORS as error:
            print(f"WARNING: cannot reconcile {name}: {error!r}", flush=True)
            threading.Timer(1.5, pending.put, [name]).start()


def follow() -> None:
    """A watch from no version begins with every object, so no list is needed."""
    lister = work.custom.list_namespaced_custom_object
    for event in watch.Watch().stream(lister, *work.widgets, timeout_seconds=50, _request_timeout=(5, 60)):
        pending.put(event["object"]["metadata"]["name"])


work.start_up()
threading.Thread(target=serve, daemon=True).start()
while True:
    try:
        follow()
    except ERRORS as error:
        if FLAW == "needs-crd":
            raise
        print(f"WARNING: cannot watch: {error!r}", flush=True)
        has_failed.set()
    time.sleep(3600 if FLAW == "lost-watch" else 1.5)
