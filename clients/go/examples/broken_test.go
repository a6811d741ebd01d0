package examples

import (
	"strings"
	"testing"

	"brownout.example/brownout"
	"brownout.example/brownout/brownoutv1"
)

func assertFails(t *testing.T, fault *brownout.Fault, why string) {
	t.Helper()
	verdict := fault.Verdict(t, 0)
	if verdict.Report.Verdict != brownoutv1.Verdict_VERDICT_FAIL || !strings.Contains(verdict.Report.Summary, why) {
		t.Fatal(verdict.Text)
	}
}

// The steps of the Ginkgo example, on a reconciler that drops its error.
func TestASwallowedErrorIsCaught(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	api := brownout.Start(t).WrapConfig(t, cluster)
	api.Attach(t, operator(api.Config, namespace, swallowing))
	api.SupplyWork(t, func(name string) { createWork(t, namespace, name) })

	fault := api.Hold(t, brownout.Profile{Builtin: "write-fails-once", Params: map[string]string{"within": "3s"}})
	createWork(t, namespace, "meets-the-fault")
	assertFails(t, fault, "was not tried again")
}

func TestAWorkerThatHangsIsCaught(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	api := brownout.Start(t).WrapConfig(t, cluster)
	hanging := func(err error) error {
		if err != nil {
			<-t.Context().Done()
		}
		return err
	}
	api.Attach(t, operator(api.Config, namespace, hanging))
	api.SupplyWork(t, func(name string) { createWork(t, namespace, name) })

	fault := api.Hold(t, brownout.Profile{Text: `
faults: [{target: apiserver, match: {verb: create}, inject: {status: {code: 500}}, times: 1}]
expect: [survives, reconciles: {within: 2s}]`})
	createWork(t, namespace, "meets-the-fault")
	assertFails(t, fault, "did not finish its work")
}
