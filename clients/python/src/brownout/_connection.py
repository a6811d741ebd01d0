"""The channel to the control service."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import grpc

from brownout.v1.control_pb2_grpc import ControlStub

CALL_TIMEOUT = 60.0
"""Seconds, for the calls that never wait for traffic."""


class BrownoutError(Exception):
    """Brownout could not be started or reached, or it refused a call."""

    def __init__(self, message: str, code: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise BrownoutError(error.details() or str(error.code()), error.code()) from None


def duration(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)


class _Bearer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    """gRPC's own call credentials work only with TLS."""

    def __init__(self, token: str) -> None:
        self._header = ("authorization", f"Bearer {token}")

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        metadata = [*(client_call_details.metadata or ()), self._header]
        return continuation(client_call_details._replace(metadata=metadata), request)

    intercept_unary_stream = intercept_unary_unary


@dataclass(frozen=True)
class Connection:
    control: ControlStub
    address: str
    token: str | None
    has_tls: bool


def open_channel(
    address: str, token: str | None, credentials: grpc.ChannelCredentials | None
) -> tuple[grpc.Channel, ControlStub]:
    options = [("grpc.enable_http_proxy", 0)]
    if credentials is None:
        channel = grpc.insecure_channel(address, options)
    else:
        channel = grpc.secure_channel(address, credentials, options)
    return channel, ControlStub(grpc.intercept_channel(channel, _Bearer(token)) if token else channel)
