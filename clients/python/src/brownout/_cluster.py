"""A throwaway cluster."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from brownout._process import running


class LocalCluster:
    """The etcd and kube-apiserver that `brownout setup` fetched. They end with `close`, or with this process."""

    kubeconfig: Path
    """An administrator's, which leads straight to the API server."""

    def __init__(self, *, apply: Sequence[str | os.PathLike[str]] = (), controllers: bool = False) -> None:
        """`apply` lists manifests, folders, kustomizations and Helm charts. With `controllers`, pods turn Ready."""
        arguments = ["cluster", "--until-stdin-closes", *(f"--apply={os.fspath(path)}" for path in apply)]
        if controllers:
            arguments.append("--controllers")
        self._cleanup = ExitStack()
        self.kubeconfig = Path(self._cleanup.enter_context(running(arguments))["kubeconfig"])

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
