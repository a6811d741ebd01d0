import json
import os
import subprocess
import sys
import uuid

import pytest

from brownout import LocalCluster


@pytest.fixture(scope="session")
def kubeconfig():
    with LocalCluster(apply=[os.environ["TEST_CRD"]]) as cluster:
        yield cluster.kubeconfig


def create(kubeconfig, api_version, kind, **metadata):
    manifest = json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    subprocess.run(["kubectl", "--kubeconfig", kubeconfig, "create", "-f", "-"], input=manifest.encode(), check=True)


@pytest.fixture
def namespace(kubeconfig):
    name = f"test-{uuid.uuid4().hex}"
    create(kubeconfig, "v1", "Namespace", name=name)
    return name


@pytest.fixture
def create_widget(kubeconfig, namespace):
    return lambda name: create(kubeconfig, "brownout.example/v1", "Widget", name=name, namespace=namespace)


@pytest.fixture
def operator(namespace):
    """The command of a kopf operator that acts on the Widgets of one namespace."""
    return [sys.executable, "-m", "kopf", "run", "--standalone", "--namespace", namespace, os.environ["TEST_OPERATOR"]]
