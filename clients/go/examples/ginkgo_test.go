package examples

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"

	"brownout.example/brownout"
)

var _ = Describe("the operator", func() {
	It("watches again after an outage", func() {
		t := GinkgoTB()
		api := brownout.Start(t).WrapConfig(t, cluster)
		api.Attach(t, operator(api.Config, namespaceWithWork(t), retrying))
		api.Await(t, &brownout.Match{Verb: []string{"create"}})

		fault := api.Hold(t, brownout.Profile{Text: "faults: [{target: apiserver, inject: refuse, for: 2s}]"})
		fault.Verify(t, time.Second)
	})
})

func TestGinkgo(t *testing.T) {
	RunSpecs(t, "Brownout with Ginkgo")
}
