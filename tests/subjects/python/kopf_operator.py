"""A Widget operator on kopf. Its argument is a namespace."""

import sys
import threading
import time
from typing import Any

import kopf
from life_work import PLURALS, Life
from widget_work import ERRORS, FLAW, GROUP, LIFE, Work

work = Work(sys.argv[1])
settings = kopf.OperatorSettings()
settings.posting.enabled = False
# By default kopf gives up after 54 s of errors.
settings.networking.error_backoffs = [1, 1, 2, 3, *[5] * 1000]
settings.scanning.disabled = FLAW == "needs-crd"
if FLAW == "lost-watch":
    settings.networking.error_backoffs = []
    settings.watching.reconnect_backoff = settings.watching.inactivity_timeout = 3600
has_failed = threading.Event()


def poll_until_error() -> None:
    try:
        while True:
            work.probe(timeout=15)
            time.sleep(0.3)
    except ERRORS:
        has_failed.set()


def make(name: str | None, **_: Any) -> None:
    if has_failed.is_set():
        time.sleep(3600)
    work.reconcile(str(name))


def keep_lives(life: Life) -> None:
    def follow(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
        if not life.neglects(body):
            patch.status.update(life.make(body))

    def clean_up(body: kopf.Body, **_: Any) -> None:
        if life.neglects(body):
            raise kopf.TemporaryError("not now", delay=3600)
        life.clean_up(body)

    for plural in PLURALS:
        kopf.on.create(GROUP, "v1", plural, backoff=1.5)(follow)
        kopf.on.update(GROUP, "v1", plural, backoff=1.5)(follow)
        kopf.on.delete(GROUP, "v1", plural, backoff=1.5)(clean_up)


work.start_up()
if LIFE:
    keep_lives(Life(work))
else:
    kopf.on.create(GROUP, "v1", "widgets", backoff=1.5)(make)
if FLAW == "dead-worker":
    threading.Thread(target=poll_until_error, daemon=True).start()
kopf.configure()
kopf.run(settings=settings, standalone=True, namespaces=[work.namespace])
