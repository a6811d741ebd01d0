package brownout

import (
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"brownout.example/brownout/brownoutv1"
)

// Pod is the sidecar that `brownout inject` added to a pod.
type Pod struct {
	*Server
	ctl        []string
	kubeconfig string
	// held is the last profile that was applied through this.
	held atomic.Pointer[Fault]
}

// DialPod waits for the sidecar of NS/NAME, or of the one pod that NS/KEY=VALUE selects, and forwards
// a port to it. An empty kubeconfig path means KUBECONFIG or ~/.kube/config.
func DialPod(t testing.TB, kubeconfig, pod string) *Pod {
	t.Helper()
	ctl := []string{"ctl", "--pod=" + pod, "--kubeconfig=" + kubeconfig}
	return &Pod{Server: Dial(t, launch(t, append(ctl, "forward")...), Access{}), ctl: ctl, kubeconfig: kubeconfig}
}

// Hold injects a profile on the sidecar's own targets until the test's cleanup. Judge it with Pod.Verify.
func (p *Pod) Hold(t testing.TB, profile Profile) *Fault {
	t.Helper()
	everything := &Target{server: p.Server, directKubeconfig: p.kubeconfig}
	everything.reporter.control = p.Control
	fault := everything.Hold(t, profile)
	p.held.Store(fault)
	return fault
}

// Verify judges the last profile, with the pod's restarts and logs, and fails the test unless it is PASS.
func (p *Pod) Verify(t testing.TB, settle time.Duration) {
	t.Helper()
	if verdict, text := p.Verdict(t, settle); verdict != brownoutv1.Verdict_VERDICT_PASS {
		t.Fatalf("brownout:\n%s", text)
	}
}

// Verdict is Verify for a test that wants to look for itself.
func (p *Pod) Verdict(t testing.TB, settle time.Duration) (brownoutv1.Verdict, string) {
	t.Helper()
	verify := command(append(p.ctl, "verify", fmt.Sprintf("--settle=%dms", settle.Milliseconds()))...)
	if held := p.held.Load(); held != nil {
		must(t, "run the profile's commands", held.unpolled)
		if held.isPolled {
			verify.Args = append(verify.Args, "--polled")
		}
	}
	text, err := verify.CombinedOutput()
	if _, exited := err.(*exec.ExitError); !exited {
		must(t, "verify", err)
	}
	verdict, known := map[int]brownoutv1.Verdict{
		0: brownoutv1.Verdict_VERDICT_PASS, 1: brownoutv1.Verdict_VERDICT_FAIL, 3: brownoutv1.Verdict_VERDICT_INCONCLUSIVE,
	}[verify.ProcessState.ExitCode()]
	if !known {
		t.Fatalf("brownout: verify: %s", text)
	}
	return verdict, string(text)
}
