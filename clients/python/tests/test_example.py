def test_the_operator_retries_a_failed_write(brownout, kubeconfig, operator, create_widget):
    api = brownout.wrap_kubeconfig(kubeconfig)
    api.run(operator)
    api.wait_for(verb="watch", resource="widgets")
    api.supply_work(create_widget)

    fault = api.hold("write-fails-once")
    create_widget("meets-the-fault")
    fault.verify(settle=1)
