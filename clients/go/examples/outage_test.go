package examples

import (
	"testing"
	"time"

	"brownout.example/brownout"
)

func TestTheReconcilerRetriesAFailedCreate(t *testing.T) {
	t.Parallel()
	api := brownout.Start(t).WrapConfig(t, cluster)
	fault := api.Hold(t, brownout.Profile{Text: `
faults:
  - {target: apiserver, match: {verb: create}, inject: {status: {code: 500}}, times: 2}
expect: [survives, noPanic, retries]`})
	api.Attach(t, operator(api.Config, namespaceWithWork(t), retrying))

	api.Await(t, &brownout.Match{Verb: []string{"create"}, Code: []string{"201"}})
	fault.Verify(t, time.Second)
}
