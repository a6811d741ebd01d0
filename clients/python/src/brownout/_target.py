"""A listener that only one test uses."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import grpc

from brownout._connection import CALL_TIMEOUT, BrownoutError, Connection, duration, plain_errors
from brownout._fault import Fault, NotPassed
from brownout._process import running
from brownout._subject import Program, Reporter, Subject
from brownout.v1 import control_pb2 as rpc
from brownout.v1.event_pb2 import Event

_REHEARSAL = "{name: rehearsal, expect: [reconciles: {within: 30s}]}"


class Target:
    name: str
    address: str
    """Where clients dial its first endpoint."""
    kubeconfig: Path | None
    """A file that leads through Brownout, for a target that was made from one."""

    def __init__(self, connection: Connection, request: rpc.AddTargetRequest, cleanup: ExitStack) -> None:
        control = connection.control
        with plain_errors():
            added = control.AddTarget(request, timeout=CALL_TIMEOUT)
        self._control, self._cleanup, self._reporter, self._cursor = control, cleanup, Reporter(control), 0
        self.name, self.address, self.kubeconfig = added.target.name, added.target.endpoints[0].listen, None
        self._connection = connection
        self._give: Callable[[str], object] | None = None
        self._command_environment = {"BROWNOUT_TOKEN": connection.token or ""}
        cleanup.callback(self._remove)
        if added.kubeconfig:
            self.kubeconfig = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "kubeconfig")
            self.kubeconfig.write_bytes(added.kubeconfig)
            direct = self.kubeconfig.with_name("direct")
            direct.write_bytes(request.kubeconfig)
            self._command_environment["KUBECONFIG"] = str(direct)

    def hold(
        self,
        profile: str | os.PathLike[str],
        *,
        params: Mapping[str, object] | None = None,
        seed: int | None = None,
        job: bool = False,
        targets: Mapping[str, Target] | None = None,
    ) -> Fault:
        """Injects a built-in's name, a profile's text or a Path, until the fault or the connection is closed.

        Every target that the profile names stands for this one, except those in `targets`.
        """
        mapping = {"*": self.name} | {name: target.name for name, target in (targets or {}).items()}
        values = {name: str(value) for name, value in (params or {}).items()}
        request = rpc.ApplyRequest(params=values, seed=seed, job=job, targets=mapping)
        if not isinstance(profile, str):
            request.text, request.source = Path(profile).read_text(encoding="utf-8-sig"), os.fspath(profile)
        elif ":" in profile:
            request.text = profile
        else:
            request.builtin = profile
        fault = self._cleanup.enter_context(Fault(self._control, request, self._reporter, self._give))
        self._cursor = fault.cursor
        if fault._has_commands:
            try:
                self._poll(fault, request)
            except BrownoutError as error:
                fault._unpolled = error
        return fault

    def _poll(self, fault: Fault, request: rpc.ApplyRequest) -> None:
        """Has the profile's commands run on this side. The server runs none."""
        if self._connection.has_tls:
            raise BrownoutError("commands cannot be reported over TLS; use `brownout ctl apply` and `ctl verify`")
        arguments = ["ctl", f"--control={self._connection.address}", "poll", f"--id={fault.id}"]
        arguments.append(request.builtin or f"--text={request.text}")
        arguments.extend(f"--set={name}={value}" for name, value in request.params.items())
        self._cleanup.enter_context(running(arguments, self._command_environment))

    def supply_work(self, give: Callable[[str], object]) -> None:
        """Lets `verify` decide `reconciles`, which most built-in profiles expect.

        `give(name)` must create an object of that name, not through Brownout. The subject has acted once it
        writes to an object whose name or namespace contains the name. Call this while the subject runs, and
        before `hold`. It gives work once, and raises NotPassed if the subject ignores work even with no faults.
        """
        __tracebackhide__ = True
        self._give = give
        with self.hold(_REHEARSAL) as trial:
            trial._is_rehearsed = False
            try:
                trial.verify(settle=0)
            except NotPassed as ignored:
                why = "With no faults, the subject wrote nothing that is named after its work."
                raise NotPassed(f"{why}{ignored}", ignored.report) from None

    def run(self, command: Sequence[str | os.PathLike[str]], *, env: Mapping[str, str] | None = None) -> Subject:
        """Starts a program as this target's subject. `env` adds to the environment, as does KUBECONFIG."""
        environment = {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})}
        if self.kubeconfig:
            environment["KUBECONFIG"] = str(self.kubeconfig)
        return self._cleanup.enter_context(Program(self._reporter, command, environment))

    def attach(self) -> Subject:
        """Stands for a subject that the test runs itself. Report its output and its exit through the result."""
        return self._cleanup.enter_context(Subject(self._reporter))

    def wait_for(self, *, timeout: float = 60, **match: str | int | Sequence[str | int]) -> Event:
        """Waits for a response that came after the last `hold` or `wait_for` on this target.

        The keywords are a matcher's keys, as in `wait_for(verb="create", outcome="ok")`.
        """
        fields: dict[str, Any] = {
            key: [str(value) for value in ([values] if isinstance(values, str | int) else values)]
            for key, values in match.items()
        }
        fields["outcome"] = [f"OUTCOME_{outcome.upper()}" for outcome in fields.get("outcome", [])]
        wanted = rpc.EventFilter(target=self.name, match=rpc.Match(**fields))
        with plain_errors():
            found = self._control.Await(rpc.AwaitRequest(cursor=self._cursor, filter=wanted, timeout=duration(timeout)))
        self._cursor = found.cursor
        event: Event = found.events[0]
        return event

    def _remove(self) -> None:
        # A server that is gone has no targets left.
        with suppress(grpc.RpcError):
            self._control.RemoveTarget(rpc.RemoveTargetRequest(name=self.name), timeout=CALL_TIMEOUT)
