//go:build pod

package brownout_test

import (
	"os"
	"strings"
	"testing"

	"brownout.example/brownout"
	"brownout.example/brownout/brownoutv1"
)

// The end-to-end tests run this against two pods on their kubelet.
func TestPods(t *testing.T) {
	kubeconfig := os.Getenv("NODE_KUBECONFIG")
	verdict, text := brownout.DialPod(t, kubeconfig, "demo/app=fragile").Verdict(t, 0)
	if verdict != brownoutv1.Verdict_VERDICT_FAIL || !strings.Contains(text, "connection refused") {
		t.Fatalf("the fragile operator got %v:\n%s", verdict, text)
	}

	sound := brownout.DialPod(t, kubeconfig, "demo/app=sound")
	sound.Hold(t, brownout.Profile{Text: "faults: [{target: apiserver, inject: watchClose, times: 1}]"})
	sound.Verify(t, 0)
}
