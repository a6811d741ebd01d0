import json
import os
import subprocess
import sys
import uuid

import pytest


@pytest.fixture
def kubeconfig():
    """A throwaway cluster with the Widget CRD. The end-to-end tests provide it."""
    return os.environ["TEST_KUBECONFIG"]


@pytest.fixture
def operator(kubeconfig):
    """The command of a kopf operator, in a namespace of its own that holds one Widget."""
    name = f"test-{uuid.uuid4().hex}"
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    widget = {"apiVersion": "brownout.example/v1", "kind": "Widget", "metadata": {"name": "a", "namespace": name}}
    manifests = json.dumps(namespace) + json.dumps(widget)
    subprocess.run(["kubectl", "--kubeconfig", kubeconfig, "create", "-f", "-"], input=manifests.encode(), check=True)
    return [sys.executable, "-m", "kopf", "run", "--standalone", "--namespace", name, os.environ["TEST_OPERATOR"]]
