"""An applied profile."""

from __future__ import annotations

from contextlib import suppress
from typing import Self

from brownout._connection import CALL_TIMEOUT, BrownoutError, duration, plain_errors
from brownout._subject import Reporter
from brownout.v1 import control_pb2 as rpc
from brownout.v1.control_pb2_grpc import ControlStub
from brownout.v1.verdict_pb2 import VERDICT_PASS, RunReport


class NotPassed(AssertionError):
    """The verdict was FAIL or INCONCLUSIVE. The message has the evidence."""

    def __init__(self, text: str, report: RunReport) -> None:
        super().__init__(f"\n{text}")
        self.report = report


class Fault:
    """Its faults end when its `with` block or the connection does, or when this process dies or freezes."""

    def __init__(self, control: ControlStub, request: rpc.ApplyRequest, reporter: Reporter) -> None:
        self._control, self._reporter = control, reporter
        with plain_errors():
            self._stream = control.Hold(rpc.HoldRequest(apply=request))
            applied = next(self._stream).applied
        self.id: int = applied.id
        self.cursor: int = applied.cursor
        reporter.add(self.id)

    def clear(self) -> None:
        """Ends the faults now. Their expectations can still be verified."""
        with plain_errors():
            self._control.Clear(rpc.ClearRequest(id=self.id), timeout=CALL_TIMEOUT)

    def verify(self, *, settle: float | None = None, timeout: float | None = None) -> RunReport:
        """Waits for the verdict, and raises NotPassed unless it is PASS. `settle` replaces the profile's."""
        __tracebackhide__ = True
        with plain_errors():
            verdict = self._control.Verify(
                rpc.VerifyRequest(id=self.id, settle=duration(settle), timeout=duration(timeout))
            )
        self._reporter.raise_if_missed(self.id)
        report: RunReport = verdict.report
        if report.verdict != VERDICT_PASS:
            raise NotPassed(verdict.text, report)
        return report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Ending the stream clears it too, only not before this returns.
        with suppress(BrownoutError):
            self.clear()
        self._stream.cancel()
