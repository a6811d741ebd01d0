"""Runs the `brownout` program."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from brownout._connection import BrownoutError


def _binary() -> str:
    """BROWNOUT_BIN, or the wheel's own, which is not on PATH unless its environment is activated."""
    if named := os.environ.get("BROWNOUT_BIN"):
        return named
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("brownout") or ():
            if file.name == "brownout" and Path(file.locate()).is_file():
                return str(file.locate())
    return "brownout"


@contextmanager
def running(arguments: Sequence[str], env: Mapping[str, str] | None = None) -> Iterator[dict[str, str]]:
    """Gives the line that it prints once it is ready. It ends with the block, or with this process."""
    binary = _binary()
    try:
        process = subprocess.Popen(
            [binary, *arguments], env={**os.environ, **(env or {})}, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    except OSError as error:
        raise BrownoutError(f"cannot start {binary}: {error}; install it, or set BROWNOUT_BIN") from None
    with process:
        try:
            greeting = json.loads(process.stdout.readline() if process.stdout else b"")
        except ValueError:
            raise BrownoutError(f"cannot start `{binary} {arguments[0]}`; its standard error says why") from None
        yield greeting
