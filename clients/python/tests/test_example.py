PROFILE = """
faults:
  - {target: apiserver, match: {verb: patch}, inject: {status: {code: 500}}, times: 2}
expect: [survives, noPanic, retries]
"""


def test_the_operator_retries_a_failed_write(brownout, kubeconfig, operator):
    api = brownout.wrap_kubeconfig(kubeconfig)
    fault = api.hold(PROFILE)
    api.run(operator)

    api.wait_for(verb="patch", outcome="ok")
    fault.verify(settle=1)
