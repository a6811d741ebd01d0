import logging
import socket

import pytest

from brownout import BrownoutError, NotPassed


@pytest.fixture
def target(brownout):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        yield brownout.wrap(f"127.0.0.1:{upstream.getsockname()[1]}")


def dial(target):
    host, port = target.address.split(":")
    socket.create_connection((host, int(port))).close()


def test_an_operator_that_gives_up_fails_with_the_evidence(brownout, kubeconfig, operator, create_widget):
    create_widget("first")
    api = brownout.wrap_kubeconfig(kubeconfig)
    fault = api.hold(
        """
        faults: [{target: apiserver, match: {verb: patch}, inject: {status: {code: 500}}, times: 1}]
        expect: [retries: {within: 2s}]
        """
    )
    api.run(operator, env={"FLAW": "give-up"})
    with pytest.raises(NotPassed, match=r"(?s)was not tried again.*500 \(injected\)"):
        fault.verify()


def test_a_subject_that_has_stopped_working_fails_reconciles(brownout, kubeconfig, operator, create_widget):
    api = brownout.wrap_kubeconfig(kubeconfig)
    subject = api.run(operator)
    api.wait_for(verb="watch", resource="widgets")
    api.supply_work(create_widget)
    subject.stop()
    api.run(["sleep", "600"])
    with pytest.raises(NotPassed, match="did not finish its work within 1.0 s .the test gave work-"):
        api.hold("expect: [reconciles: {within: 1s}]").verify()


def test_converges_runs_against_the_real_cluster(brownout, kubeconfig):
    api = brownout.wrap_kubeconfig(kubeconfig)
    api.hold("expect: [converges: {command: kubectl get widgets}]").verify(settle=0)
    with pytest.raises(NotPassed, match="FAIL"):
        api.hold("expect: [converges: {command: kubectl get gadgets, within: 1s}]").verify()


def test_a_fault_ends_with_its_block(target):
    with target.hold("etcd-refused", params={"outage": "1h"}), pytest.raises(ConnectionRefusedError):
        dial(target)
    dial(target)


def test_an_attached_subject_reports_its_log_and_exit(target):
    subject = target.attach()
    fault = target.hold("expect: [survives]")
    logging.StreamHandler(subject).emit(logging.makeLogRecord({"msg": "giving up"}))
    subject.exited(3)
    with pytest.raises(NotPassed) as caught:
        fault.verify()
    assert caught.value.report.expectations[0].evidence.last_words == ["giving up"]


def test_a_restart_on_purpose_is_no_failure(target):
    first = target.run(["sleep", "600"])
    fault = target.hold("expect: [survives]")
    first.stop()
    target.run(["sleep", "600"])
    assert fault.verify(settle=0).summary == "every expectation held"


def test_mistakes_are_named(brownout, target, tmp_path):
    with pytest.raises(BrownoutError, match="did you mean `etcd-refused`"):
        target.hold("etcd-refuse")
    with pytest.raises(BrownoutError, match="0 of 1 matching events"):
        target.wait_for(timeout=0.1, code=[200, 201])
    (tmp_path / "kubeconfig").write_text("token: [secret")
    with pytest.raises(BrownoutError, match="not a kubeconfig"):
        brownout.wrap_kubeconfig(tmp_path / "kubeconfig")
