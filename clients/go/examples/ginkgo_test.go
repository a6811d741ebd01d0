package examples

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"

	"brownout.example/brownout"
)

var _ = Describe("the operator", func() {
	It("retries a failed write, and goes on to new work", func() {
		t := GinkgoTB()
		namespace := newNamespace(t)
		api := brownout.Start(t).WrapConfig(t, cluster)
		api.Attach(t, operator(api.Config, namespace, retrying))
		api.SupplyWork(t, func(name string) { createWork(t, namespace, name) })

		fault := api.Hold(t, brownout.Profile{Builtin: "write-fails-once"})
		createWork(t, namespace, "meets-the-fault")
		fault.Verify(t, time.Second)
	})
})

func TestGinkgo(t *testing.T) {
	RunSpecs(t, "Brownout with Ginkgo")
}
