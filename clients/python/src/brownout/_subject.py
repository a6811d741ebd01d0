"""Watches a target's subject, and reports what it does to each profile on that target."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Self

import grpc

from brownout._connection import CALL_TIMEOUT, BrownoutError, plain_errors
from brownout.v1.control_pb2 import ReportSubjectRequest
from brownout.v1.control_pb2_grpc import ControlStub
from brownout.v1.event_pb2 import Exit, SubjectEvent, SubjectStarted

_MAX_LINE_BYTES = 64 << 10
_LAST_WORDS_SECONDS = 1.0
_JUDGED_OR_FORGOTTEN = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.NOT_FOUND)


class Reporter:
    def __init__(self, control: ControlStub) -> None:
        self._control, self._lock = control, threading.Lock()
        self._listening: set[int] = set()
        self._missed: dict[int, BrownoutError] = {}
        self._life: list[SubjectEvent] = []

    def add(self, run: int) -> None:
        """A new profile learns of a subject that is running, or has died."""
        with self._lock:
            self._listening.add(run)
            self._send(run, self._life)

    def report(self, event: SubjectEvent) -> None:
        with self._lock:
            match event.WhichOneof("event"):
                case "started":
                    self._life = [event]
                case "stopping":
                    self._life = []
                case "exited" if self._life:
                    self._life.append(event)
            for run in list(self._listening):
                self._send(run, [event])

    def report_to(self, run: int, event: SubjectEvent) -> None:
        with self._lock:
            self._send(run, [event])

    def raise_if_missed(self, run: int) -> None:
        with self._lock:
            if run in self._missed:
                raise self._missed[run]

    def _send(self, run: int, events: list[SubjectEvent]) -> None:
        try:
            with plain_errors():
                self._control.ReportSubject(ReportSubjectRequest(id=run, events=events), timeout=CALL_TIMEOUT)
        except BrownoutError as error:
            self._listening.discard(run)
            if error.code not in _JUDGED_OR_FORGOTTEN:
                self._missed[run] = error


class Subject:
    """The code under test. It can be given to `logging.StreamHandler` as its stream."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._stopped = reporter, False
        reporter.report(SubjectEvent(started=SubjectStarted(reports_output=True)))

    def write(self, text: str) -> None:
        """Reports whole lines of output."""
        for line in text.encode(errors="replace").decode().splitlines():
            self._reporter.report(SubjectEvent(output=line[:_MAX_LINE_BYTES]))

    def flush(self) -> None:
        """Nothing is held back."""

    def exited(self, code: int) -> None:
        """Reports an exit. A negative code is a signal, as in `subprocess`."""
        self._reporter.report(SubjectEvent(exited=Exit(code=code) if code >= 0 else Exit(signal=-code)))

    def stop(self) -> None:
        """Ends the subject on purpose, which is not held against it."""
        if not self._stopped:
            self._stopped = True
            self._reporter.report(SubjectEvent(stopping=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Program(Subject):
    def __init__(self, reporter: Reporter, command: Sequence[str | os.PathLike[str]], env: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        # The shell kills the group when its pipe closes, which it does however the test process ends.
        script = 'read -r _; kill -s KILL -- "-$0"'
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", script, str(self._process.pid)], stdin=subprocess.PIPE, start_new_session=True
        )
        super().__init__(reporter)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        relay = threading.Thread(target=self._relay, args=(self._process.stdout,), daemon=True)
        relay.start()
        code = self._process.wait()
        self._kill_group()
        self._watchdog.kill()
        self._watchdog.communicate()
        relay.join(_LAST_WORDS_SECONDS)
        self.exited(code)

    def _relay(self, output: IO[bytes]) -> None:
        with output:
            while line := output.readline(_MAX_LINE_BYTES):
                self.write(line.decode(errors="replace"))

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        super().stop()
        if self._process.returncode is None:
            self._kill_group()
        self._watcher.join()
