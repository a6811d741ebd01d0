"""An applied profile."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from brownout._connection import CALL_TIMEOUT, BrownoutError, duration, plain_errors
from brownout._subject import Reporter
from brownout.v1 import control_pb2 as rpc
from brownout.v1.control_pb2_grpc import ControlStub
from brownout.v1.event_pb2 import SubjectEvent, Work
from brownout.v1.verdict_pb2 import VERDICT_PASS, RunReport

_LOOK_EVERY_SECONDS = 0.05


class NotPassed(AssertionError):
    """The verdict was FAIL or INCONCLUSIVE. The message has the evidence."""

    def __init__(self, text: str, report: RunReport) -> None:
        super().__init__(f"\n{text}")
        self.report = report


class Fault:
    """Its faults end when its `with` block or the connection does, or when this process dies or freezes."""

    def __init__(
        self,
        control: ControlStub,
        request: rpc.ApplyRequest,
        reporter: Reporter,
        give: Callable[[str], object] | None = None,
    ) -> None:
        self._control, self._reporter, self._give = control, reporter, give
        with plain_errors():
            self._stream = control.Hold(rpc.HoldRequest(apply=request))
            applied = next(self._stream).applied
        self.id: int = applied.id
        self.cursor: int = applied.cursor
        self._has_commands: bool = applied.has_commands
        self._unpolled: BrownoutError | None = None
        self._is_rehearsed = True
        reporter.add(self.id)

    def clear(self) -> None:
        """Ends the faults now. Their expectations can still be verified."""
        with plain_errors():
            self._control.Clear(rpc.ClearRequest(id=self.id), timeout=CALL_TIMEOUT)

    def verify(self, *, settle: float | None = None, timeout: float | None = None) -> RunReport:
        """Waits for the verdict, and raises NotPassed unless it is PASS. `settle` replaces the profile's."""
        __tracebackhide__ = True
        if self._unpolled:
            raise self._unpolled
        if self._give:
            self._report(Work(available=True))
        request = rpc.VerifyRequest(
            id=self.id, settle=duration(settle), timeout=duration(timeout), caller_polls=self._has_commands
        )
        with plain_errors():
            pending = self._control.Verify.future(request)
            try:
                while self._give and not pending.done():
                    self._give_due_work(self._give)
                    time.sleep(_LOOK_EVERY_SECONDS)
                verdict = pending.result()
            finally:
                pending.cancel()
        self._reporter.raise_if_missed(self.id)
        report: RunReport = verdict.report
        if report.verdict != VERDICT_PASS:
            raise NotPassed(verdict.text, report)
        return report

    def _give_due_work(self, give: Callable[[str], object]) -> None:
        status = self._control.Status(rpc.StatusRequest(id=self.id), timeout=CALL_TIMEOUT)
        for expectation in (task.reconciles for task in status.runs[0].due if task.HasField("reconciles")):
            if self._is_rehearsed:
                self._report(Work(expectation=expectation, reacts_without_faults=True))
            name = f"work-{secrets.token_hex(4)}"
            self._report(Work(expectation=expectation, name=name, given=f"the test gave {name}"))
            give(name)

    def _report(self, work: Work) -> None:
        self._reporter.report_to(self.id, SubjectEvent(work=work))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Ending the stream clears it too, only not before this returns.
        with suppress(BrownoutError):
            self.clear()
        self._stream.cancel()
