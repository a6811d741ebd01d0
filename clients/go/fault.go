package brownout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"brownout.example/brownout/brownoutv1"
)

// Profile is a built-in profile or the text of one, and how to apply it.
type Profile struct {
	// Builtin names a built-in profile. Set it or Text.
	Builtin string
	// Text is YAML or JSON.
	Text   string
	Params map[string]string
	// Seed repeats an earlier run's random choices.
	Seed *uint64
	// Job says that the subject is one-shot.
	Job bool
	// Targets maps some of the profile's target names to other targets than the one that holds it.
	Targets map[string]*Target
}

// Fault is an applied profile.
type Fault struct {
	ID     uint64
	target *Target

	isRehearsal bool
	// isPolled says that the commands of `converges` and `holds` are being run, and unpolled why not.
	isPolled bool
	unpolled error
}

// Hold injects a profile until the test's cleanup. Every target that the profile names stands for this one.
func (target *Target) Hold(t testing.TB, profile Profile) *Fault {
	t.Helper()
	request := &brownoutv1.ApplyRequest{
		Profile: &brownoutv1.ApplyRequest_Text{Text: profile.Text},
		Params:  maps.Clone(profile.Params), Seed: profile.Seed, Job: profile.Job, Source: t.Name(),
		Targets: map[string]string{},
	}
	if target.Name != "" {
		request.Targets["*"] = target.Name
	}
	if profile.Builtin != "" {
		request.Profile = &brownoutv1.ApplyRequest_Builtin{Builtin: profile.Builtin}
	}
	for name, other := range profile.Targets {
		request.Targets[name] = other.Name
	}
	ctx, release := context.WithCancel(context.Background())
	t.Cleanup(release)
	stream, err := target.server.Control.Hold(ctx, &brownoutv1.HoldRequest{Apply: request})
	must(t, "hold a profile", err)
	held, err := stream.Recv()
	must(t, "hold a profile", err)

	fault := &Fault{ID: held.Applied.Id, target: target}
	// Ending the stream clears it too, but the next cleanup might not find traffic healthy yet.
	t.Cleanup(func() { _ = fault.clear() })
	target.cursor.Store(held.Applied.Cursor)
	target.reporter.add(fault.ID)
	if held.Applied.HasCommands {
		fault.unpolled = fault.poll(t, profile)
		fault.isPolled = fault.unpolled == nil
	}
	return fault
}

// poll has the profile's commands run on this side until the test's cleanup. The server runs none.
func (f *Fault) poll(t testing.TB, profile Profile) error {
	server := f.target.server
	if server.access.TLS != nil {
		return errors.New("they cannot be reported over a tls.Config; use `brownout ctl apply` and `ctl verify`")
	}
	source := cmp.Or(profile.Builtin, "--text="+profile.Text)
	process := command("ctl", "--control="+server.address, "poll", fmt.Sprint("--id=", f.ID), source)
	for name, value := range profile.Params {
		process.Args = append(process.Args, "--set="+name+"="+value)
	}
	process.Env = append(process.Environ(), "BROWNOUT_TOKEN="+server.access.Token)
	if f.target.directKubeconfig != "" {
		process.Env = append(process.Env, "KUBECONFIG="+f.target.directKubeconfig)
	}
	_, stop, err := begin(process)
	if err == nil {
		t.Cleanup(stop)
	}
	return err
}

// Clear ends the faults now. Their expectations can still be verified.
func (f *Fault) Clear(t testing.TB) {
	t.Helper()
	must(t, "clear", f.clear())
}

func (f *Fault) clear() error {
	_, err := call(f.target.server.Control.Clear, &brownoutv1.ClearRequest{Which: &brownoutv1.ClearRequest_Id{Id: f.ID}})
	return err
}

// Verify waits for the verdict, watches for settle more, and fails the test with the evidence unless it is PASS.
func (f *Fault) Verify(t testing.TB, settle time.Duration) {
	t.Helper()
	if verdict := f.Verdict(t, settle); verdict.Report.Verdict != brownoutv1.Verdict_VERDICT_PASS {
		t.Fatalf("brownout:\n%s", verdict.Text)
	}
}

// Verdict is Verify for a test that wants to look for itself.
func (f *Fault) Verdict(t testing.TB, settle time.Duration) *brownoutv1.VerifyResponse {
	t.Helper()
	must(t, "run the profile's commands", f.unpolled)
	var looks <-chan time.Time
	if f.target.give != nil {
		f.reportWork(&brownoutv1.Work{Stage: &brownoutv1.Work_Available{Available: true}})
		looks = time.Tick(lookEvery)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var verdict *brownoutv1.VerifyResponse
	var err error
	judged := make(chan struct{})
	go func() {
		defer close(judged)
		request := &brownoutv1.VerifyRequest{Id: f.ID, Settle: durationpb.New(settle), CallerPolls: f.isPolled}
		verdict, err = f.target.server.Control.Verify(ctx, request)
	}()
	// Work is given on the test's own goroutine, where it may call t.Fatal.
	for isOpen := true; isOpen; {
		select {
		case <-looks:
			f.giveDueWork(t)
		case <-judged:
			isOpen = false
		}
	}
	must(t, "verify", err)
	must(t, "report the subject", f.target.reporter.failure(f.ID))
	return verdict
}
