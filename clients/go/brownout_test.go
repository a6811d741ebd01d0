package brownout_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"brownout.example/brownout"
	"brownout.example/brownout/brownoutv1"
)

func webTarget(t *testing.T) *brownout.Target {
	origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(origin.Close)
	return brownout.Start(t).Wrap(t, brownoutv1.Protocol_PROTOCOL_HTTP, origin.Listener.Addr().String())
}

// failure runs body as a test that is meant to fail, and returns its message.
func failure(t *testing.T, body func(testing.TB)) string {
	recorder, done := &fatalRecorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		body(recorder)
	}()
	<-done
	return recorder.message
}

type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, arguments ...any) {
	r.message = fmt.Sprintf(format, arguments...)
	runtime.Goexit()
}

func assertHas(t *testing.T, text, wanted string) {
	t.Helper()
	if !strings.Contains(text, wanted) {
		t.Fatalf("%q is not in:\n%s", wanted, text)
	}
}

func TestAFaultEndsWithItsTest(t *testing.T) {
	target := webTarget(t)
	t.Run("holding", func(t *testing.T) {
		target.Hold(t, brownout.Profile{Builtin: "etcd-refused", Params: map[string]string{"outage": "1h"}})
		if _, err := net.Dial("tcp", target.Address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("the dial got %v", err)
		}
	})
	response, err := http.Get("http://" + target.Address + "/after")
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	assertHas(t, target.Await(t, &brownout.Match{Path: []string{"/after"}}).Summary, "GET /after: 200")
}

func TestVerifyFailsTheTestWithTheEvidence(t *testing.T) {
	target := webTarget(t)
	fault := target.Hold(t, brownout.Profile{Text: "faults: [{target: web, inject: {status: {code: 503}}}]\nexpect: [succeeds]"})
	target.Run(t, exec.Command("curl", "--fail", "-sS", "http://"+target.Address+"/settings"))
	message := failure(t, func(t testing.TB) { fault.Verify(t, 0) })
	for _, wanted := range []string{"exited with code 22", "GET /settings: 503 (injected)", "curl: (22)"} {
		assertHas(t, message, wanted)
	}
}

func TestAPanicOfAnAttachedSubjectIsACrash(t *testing.T) {
	target := webTarget(t)
	fault := target.Hold(t, brownout.Profile{Text: "expect: [noPanic]\nduration: 1h"})
	target.Attach(t, func(context.Context, io.Writer) error { panic("oops") })
	assertHas(t, fault.Verdict(t, 0).Text, "panic: oops")
}

func TestASubjectMayBeOlderThanTheProfileAndMayBeRestartedOnPurpose(t *testing.T) {
	target := webTarget(t)
	first := target.Run(t, exec.Command("sleep", "600"))
	fault := target.Hold(t, brownout.Profile{Text: "expect: [survives, noPanic]"})
	first.Stop()
	target.Run(t, exec.Command("sleep", "600"))
	fault.Verify(t, 0)
}

func TestAWrongProfileFailsTheTestWithTheCause(t *testing.T) {
	target := webTarget(t)
	message := failure(t, func(t testing.TB) { target.Hold(t, brownout.Profile{Text: "faults: [{target: web, inject: refuze}]"}) })
	assertHas(t, message, "did you mean `refuse`?")
}

func TestAwaitSaysWhatCameInstead(t *testing.T) {
	target := webTarget(t)
	response, err := http.Get("http://" + target.Address + "/other")
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	message := failure(t, func(t testing.TB) { target.AwaitWithin(t, time.Second, &brownout.Match{Path: []string{"/wanted"}}) })
	assertHas(t, message, "GET /other: 200")
}

func TestConvergesIsRunAgainstTheRealCluster(t *testing.T) {
	manifest := filepath.Join(t.TempDir(), "settings.yaml")
	if err := os.WriteFile(manifest, []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	cluster, err := brownout.StartCluster(brownout.ClusterOptions{Apply: []string{manifest}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	api := brownout.Start(t).WrapConfig(t, cluster.Config)
	converges := func(name, within string) *brownout.Fault {
		return api.Hold(t, brownout.Profile{
			Text:   "params: {object: none}\nexpect: [converges: {command: 'kubectl get configmap $object', within: " + within + "}]",
			Params: map[string]string{"object": name},
		})
	}
	converges("settings", "60s").Verify(t, 0)
	if verdict := converges("absent", "1s").Verdict(t, 0); verdict.Report.Verdict != brownoutv1.Verdict_VERDICT_FAIL {
		t.Fatal(verdict.Text)
	}
}
