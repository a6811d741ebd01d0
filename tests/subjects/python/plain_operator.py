"""A Widget operator on the official Python client alone. Its argument is a namespace."""

import queue
import sys
import threading
import time

from kubernetes import watch
from life_work import PLURALS, Life
from widget_work import ERRORS, FLAW, GROUP, LIFE, Work

work = Work(sys.argv[1])
pending: queue.Queue[tuple[str, str]] = queue.Queue()
has_failed = threading.Event()


def serve() -> None:
    life = Life(work) if LIFE else None
    while True:
        plural, name = pending.get()
        if FLAW == "dead-worker" and has_failed.is_set():
            return
        try:
            life.reconcile(plural, name) if life else work.reconcile(name)
        except ERRORS as error:
            print(f"WARNING: cannot reconcile {name}: {error!r}", flush=True)
            threading.Timer(1.5, pending.put, [(plural, name)]).start()


def follow(plural: str) -> None:
    """A watch from no version begins with every object, so no list is needed."""
    lister, place = work.custom.list_namespaced_custom_object, (GROUP, "v1", work.namespace, plural)
    while True:
        try:
            for event in watch.Watch().stream(lister, *place, timeout_seconds=50, _request_timeout=(5, 60)):
                pending.put((plural, event["object"]["metadata"]["name"]))
        except ERRORS as error:
            if FLAW == "needs-crd":
                raise
            print(f"WARNING: cannot watch: {error!r}", flush=True)
            has_failed.set()
        time.sleep(3600 if FLAW == "lost-watch" else 1.5)


work.start_up()
threading.Thread(target=serve, daemon=True).start()
if LIFE:
    threading.Thread(target=follow, args=[PLURALS[1]], daemon=True).start()
follow(PLURALS[0])
