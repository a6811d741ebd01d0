package brownout

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"brownout.example/brownout/brownoutv1"
)

const (
	rehearsal = "{name: rehearsal, expect: [reconciles: {within: 30s}]}"
	lookEvery = 50 * time.Millisecond
)

// SupplyWork lets Verify decide `reconciles`, which most built-in profiles expect. give must create
// an object of that name, not through Brownout. The subject has acted once it writes to an object
// whose name or namespace contains the name.
//
// Call it while the subject runs, and before Hold. It gives work once at that point, and fails the
// test if the subject ignores work even with no faults.
func (target *Target) SupplyWork(t testing.TB, give func(name string)) {
	t.Helper()
	target.give = give
	trial := target.Hold(t, Profile{Text: rehearsal})
	trial.isRehearsal = true
	if verdict := trial.Verdict(t, 0); verdict.Report.Verdict != brownoutv1.Verdict_VERDICT_PASS {
		t.Fatalf("brownout: with no faults, the subject wrote nothing that is named after its work:\n%s", verdict.Text)
	}
}

// giveDueWork gives new work to each `reconciles` that waits for some.
func (f *Fault) giveDueWork(t testing.TB) {
	t.Helper()
	status, err := call(f.target.server.Control.Status, &brownoutv1.StatusRequest{Id: f.ID})
	must(t, "ask whether work is due", err)
	for _, task := range status.Runs[0].Due {
		due, isWork := task.Which.(*brownoutv1.Task_Reconciles)
		if !isWork {
			continue
		}
		if !f.isRehearsal {
			f.reportWork(&brownoutv1.Work{Expectation: due.Reconciles, Stage: &brownoutv1.Work_ReactsWithoutFaults{ReactsWithoutFaults: true}})
		}
		name := "work-" + strings.ToLower(rand.Text()[:8])
		f.reportWork(&brownoutv1.Work{Expectation: due.Reconciles, Name: name, Stage: &brownoutv1.Work_Given{Given: "the test gave " + name}})
		f.target.give(name)
	}
}

func (f *Fault) reportWork(work *brownoutv1.Work) {
	f.target.reporter.reportTo(f.ID, &brownoutv1.SubjectEvent{Event: &brownoutv1.SubjectEvent_Work{Work: work}})
}
