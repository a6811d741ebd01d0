package brownout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

func command(arguments ...string) *exec.Cmd {
	return exec.Command(cmp.Or(os.Getenv("BROWNOUT_BIN"), "brownout"), arguments...)
}

// greeting is the line that Brownout prints once it is ready.
type greeting struct{ Control, Kubeconfig string }

// begin runs Brownout until stop is called, or this process dies.
func begin(process *exec.Cmd) (ready greeting, stop func(), err error) {
	process.Stderr = os.Stderr
	lifeline, err := process.StdinPipe()
	if err != nil {
		return ready, nil, err
	}
	output, err := process.StdoutPipe()
	if err != nil {
		return ready, nil, err
	}
	if err := process.Start(); err != nil {
		return ready, nil, fmt.Errorf("%w; install Brownout, or set BROWNOUT_BIN", err)
	}
	stop = sync.OnceFunc(func() {
		_ = lifeline.Close()
		_ = process.Wait()
	})
	if json.NewDecoder(output).Decode(&ready) != nil {
		stop()
		return ready, nil, fmt.Errorf("`%s` ended with %s; its standard error says why",
			strings.Join(process.Args[:2], " "), process.ProcessState)
	}
	return ready, stop, nil
}

// launch runs Brownout until the test's cleanup, and gives its control address.
func launch(t testing.TB, arguments ...string) string {
	t.Helper()
	ready, stop, err := begin(command(arguments...))
	must(t, "start", err)
	t.Cleanup(stop)
	return ready.Control
}
