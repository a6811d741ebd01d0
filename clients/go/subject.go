package brownout

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"brownout.example/brownout/brownoutv1"
)

const (
	goPanicExit = 2
	// lastWordsTime bounds the wait for output that a grandchild could keep open.
	lastWordsTime = time.Second
)

// Subject is the code under test. The test's cleanup stops it.
type Subject struct {
	stop func()
}

// Stop ends the subject now, which is not held against it.
func (s *Subject) Stop() { s.stop() }

// Attach runs a function, such as a manager's Start, as this target's subject. A return before ctx
// ends counts as an exit. Send its logs to logs: that is where noPanic finds recovered panics.
func (target *Target) Attach(t testing.TB, run func(ctx context.Context, logs io.Writer) error) *Subject {
	return target.watch(t, func(ctx context.Context, logs io.Writer) (exit *brownoutv1.Exit) {
		defer func() {
			if crash := recover(); crash != nil {
				_, _ = fmt.Fprintf(logs, "panic: %v\n%s", crash, debug.Stack())
				exit = exitCode(goPanicExit)
			}
		}()
		if err := run(ctx, logs); err != nil {
			_, _ = fmt.Fprintln(logs, err)
			return exitCode(1)
		}
		return exitCode(0)
	})
}

// Run starts a program as this target's subject, with KUBECONFIG set where there is one. It takes
// over the command's output and process group.
func (target *Target) Run(t testing.TB, command *exec.Cmd) *Subject {
	t.Helper()
	// The shell kills its group when the pipe closes, which it does however the test process ends.
	watchdog := exec.Command("/bin/sh", "-c", "read -r _; kill -s KILL 0")
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := watchdog.StdinPipe()
	must(t, "start the subject", err)
	must(t, "start the subject", watchdog.Start())
	kill := sync.OnceFunc(func() {
		_ = lifeline.Close()
		_ = watchdog.Wait()
	})
	t.Cleanup(kill)

	if target.Kubeconfig != "" {
		command.Env = append(command.Environ(), "KUBECONFIG="+target.Kubeconfig)
	}
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.Process.Pid}, lastWordsTime
	started := make(chan error)
	subject := target.watch(t, func(ctx context.Context, logs io.Writer) *brownoutv1.Exit {
		command.Stdout, command.Stderr = logs, logs
		err := command.Start()
		if started <- err; err != nil {
			return exitCode(-1)
		}
		context.AfterFunc(ctx, kill)
		_ = command.Wait()
		if state, ok := command.ProcessState.Sys().(syscall.WaitStatus); ok && state.Signaled() {
			return &brownoutv1.Exit{How: &brownoutv1.Exit_Signal{Signal: int32(state.Signal())}}
		}
		return exitCode(command.ProcessState.ExitCode())
	})
	must(t, "start the subject", <-started)
	return subject
}

func (target *Target) watch(t testing.TB, live func(context.Context, io.Writer) *brownoutv1.Exit) *Subject {
	report := target.reporter.report
	report(&brownoutv1.SubjectEvent{Event: &brownoutv1.SubjectEvent_Started{Started: &brownoutv1.SubjectStarted{ReportsOutput: true}}})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		logs := &lineWriter{reporter: &target.reporter}
		exit := live(ctx, logs)
		_, _ = io.WriteString(logs, "\n")
		report(&brownoutv1.SubjectEvent{Event: &brownoutv1.SubjectEvent_Exited{Exited: exit}})
	}()
	subject := &Subject{stop: sync.OnceFunc(func() {
		report(&brownoutv1.SubjectEvent{Event: &brownoutv1.SubjectEvent_Stopping{Stopping: true}})
		cancel()
		<-ended
	})}
	t.Cleanup(subject.stop)
	return subject
}

func exitCode(code int) *brownoutv1.Exit {
	return &brownoutv1.Exit{How: &brownoutv1.Exit_Code{Code: int32(code)}}
}
