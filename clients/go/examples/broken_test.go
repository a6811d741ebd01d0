package examples

import (
	"strings"
	"testing"

	"brownout.example/brownout"
	"brownout.example/brownout/brownoutv1"
)

func TestABrokenReconcilerIsCaught(t *testing.T) {
	t.Parallel()
	api := brownout.Start(t).WrapConfig(t, cluster)
	fault := api.Hold(t, brownout.Profile{Text: `
faults:
  - {target: apiserver, match: {verb: create}, inject: {status: {code: 500}}, times: 1}
expect: [survives, noPanic, retries: {within: 2s}]`})
	api.Attach(t, operator(api.Config, namespaceWithWork(t), swallowing))

	verdict := fault.Verdict(t, 0)
	if verdict.Report.Verdict != brownoutv1.Verdict_VERDICT_FAIL || !strings.Contains(verdict.Report.Summary, "was not tried again") {
		t.Fatal(verdict.Text)
	}
}
