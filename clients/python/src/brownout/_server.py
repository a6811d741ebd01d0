"""A running Brownout."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Literal, Self

import grpc

from brownout._connection import Connection, open_channel
from brownout._kubeconfig import self_contained
from brownout._process import running
from brownout._target import Target
from brownout.v1.control_pb2 import AddTargetRequest
from brownout.v1.event_pb2 import Endpoint


class Brownout:
    """A connection to a server. Closing it undoes everything that was done through it."""

    def __init__(
        self, address: str, *, token: str | None = None, credentials: grpc.ChannelCredentials | None = None
    ) -> None:
        """Dials HOST:PORT or unix:PATH."""
        channel, self.control = open_channel(address, token, credentials)
        self._connection = Connection(self.control, address, token, has_tls=credentials is not None)
        self._cleanup = ExitStack()
        self._cleanup.callback(channel.close)

    @classmethod
    def start(cls) -> Brownout:
        """Dials BROWNOUT_CONTROL if that is set. Otherwise starts BROWNOUT_BIN, the wheel's program, or PATH's."""
        token = os.environ.get("BROWNOUT_TOKEN")
        if address := os.environ.get("BROWNOUT_CONTROL"):
            return cls(address, token=token)
        with ExitStack() as cleanup:
            greeting = cleanup.enter_context(running(["serve", "--control", "127.0.0.1:0", "--until-stdin-closes"]))
            server = cls(greeting["control"], token=token)
            cleanup.enter_context(server._cleanup)
            server._cleanup = cleanup.pop_all()
        return server

    def wrap_kubeconfig(self, path: str | os.PathLike[str], context: str | None = None) -> Target:
        """A private target in front of a cluster."""
        return self.add_target(AddTargetRequest(kubeconfig=self_contained(path, context)))

    def wrap(
        self, upstream: str, protocol: Literal["tcp", "http", "grpc", "kubernetes", "etcd", "dns"] = "tcp"
    ) -> Target:
        """A private target in front of any server."""
        endpoints = [Endpoint(upstream=upstream)]
        return self.add_target(AddTargetRequest(protocol=f"PROTOCOL_{protocol.upper()}", endpoints=endpoints))

    def add_target(self, request: AddTargetRequest) -> Target:
        """`wrap` with every setting, TLS included."""
        return Target(self._connection, request, self._cleanup)

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
