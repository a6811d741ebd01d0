"""A kopf operator that marks each Widget as ready.

With FLAW=give-up in its environment, it never retries a failed call.
"""

import os
from typing import Any

import kopf


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    gives_up = os.environ.get("FLAW") == "give-up"
    settings.networking.error_backoffs = [] if gives_up else [0.5] * 120


@kopf.on.create("brownout.example", "v1", "widgets")
def mark_ready(patch: kopf.Patch, **_: Any) -> None:
    patch.status["ready"] = True
