"""Puts a kubeconfig's files inline, because the server reads none for a caller."""

import base64
import json
import os
from pathlib import Path
from typing import Any

import yaml

from brownout._connection import BrownoutError

_PEM_FILES = ("certificate-authority", "client-certificate", "client-key")


def self_contained(path: str | os.PathLike[str], context: str | None) -> bytes:
    """One context of the file, with its cluster and user and no others."""
    try:
        config = yaml.safe_load(Path(path).read_bytes())
        chosen = _entry(config, "context", context or config["current-context"])
        flat = {"current-context": chosen["name"], "contexts": [chosen]}
        for kind in ("cluster", "user"):
            if name := chosen["context"].get(kind):
                settings = _entry(config, kind, name)[kind] or {}
                flat[f"{kind}s"] = [{"name": name, kind: _inlined(settings, Path(path).parent)}]
    except (OSError, LookupError) as error:
        raise BrownoutError(f"{path}: cannot use the kubeconfig: {type(error).__name__}: {error}") from None
    except (yaml.YAMLError, TypeError, AttributeError):
        # The parser's own message could quote a credential.
        raise BrownoutError(f"{path}: not a kubeconfig; check it with `kubectl config view`") from None
    return json.dumps(flat, default=str).encode()


def _entry(config: Any, kind: str, name: str) -> Any:
    for entry in config.get(f"{kind}s") or []:
        if entry["name"] == name:
            return entry
    raise LookupError(f"there is no {kind} named {name!r}")


def _inlined(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in _PEM_FILES:
        if (file := settings.pop(key, None)) and not settings.get(f"{key}-data"):
            settings[f"{key}-data"] = base64.b64encode((folder / file).read_bytes()).decode()
    if file := settings.pop("tokenFile", None):
        settings["token"] = (folder / file).read_text().strip()
    return settings
