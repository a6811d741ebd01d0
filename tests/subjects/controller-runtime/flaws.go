package main

import (
	"fmt"
	"slices"
)

// flaw is one mistake to make. The empty one makes none.
type flaw string

const (
	exitAtStartup    flaw = "exit-at-startup"    // exits when its first call fails
	stuckAtStartup   flaw = "stuck-at-startup"   // logs that failure, and never tries again
	hotLoop          flaw = "hot-loop"           // repeats the first call with no pause to speak of
	ignoreRetryAfter flaw = "ignore-retry-after" // keeps its own pace whatever the server says
	noTimeout        flaw = "no-timeout"         // waits for ever for the first call, and for a Lease
	swallowError     flaw = "swallow-error"      // drops a failed create with no requeue
	duplicate        flaw = "duplicate"          // creates under a generated name, so a repeat makes two
	nilPointer       flaw = "nil-pointer"        // assumes that the optional spec.style is there
	readyTooSoon     flaw = "ready-too-soon"     // reports Ready before the ConfigMap exists
	endlessError     flaw = "endless-error"      // returns an error for as long as spec.style is absent
	strictDiscovery  flaw = "strict-discovery"   // exits on any error of --discover
	needsCRD         flaw = "needs-crd"          // panics if its CRD is not there at the start
)

var allFlaws = []flaw{
	exitAtStartup, stuckAtStartup, hotLoop, ignoreRetryAfter, noTimeout,
	swallowError, duplicate, nilPointer, readyTooSoon,
	endlessError, strictDiscovery, needsCRD,
}

func (f *flaw) String() string { return string(*f) }

func (f *flaw) Set(name string) error {
	if name != "" && !slices.Contains(allFlaws, flaw(name)) {
		return fmt.Errorf("choose from %v", allFlaws)
	}
	*f = flaw(name)
	return nil
}
