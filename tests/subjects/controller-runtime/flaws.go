package main

import (
	"fmt"
	"slices"
	"strings"
)

// flaw is one mistake to make.
type flaw string

const (
	exitAtStartup    flaw = "exit-at-startup"    // exits when its first call fails
	stuckAtStartup   flaw = "stuck-at-startup"   // logs that failure, and never tries again
	hotLoop          flaw = "hot-loop"           // repeats the first call with no pause to speak of
	ignoreRetryAfter flaw = "ignore-retry-after" // keeps its own pace whatever the server says
	noTimeout        flaw = "no-timeout"         // waits for ever for any answer
	swallowError     flaw = "swallow-error"      // drops a failed create with no requeue
	duplicate        flaw = "duplicate"          // creates under a generated name, so a repeat makes two
	nilPointer       flaw = "nil-pointer"        // assumes that the optional spec.style is there
	readyTooSoon     flaw = "ready-too-soon"     // reports Ready before the ConfigMap exists
	endlessError     flaw = "endless-error"      // returns an error for as long as spec.style is absent
	strictDiscovery  flaw = "strict-discovery"   // exits on any error of --discover
	needsCRD         flaw = "needs-crd"          // panics if its CRD is not there at the start
	leak             flaw = "leak"               // reports Ready before it deletes the Secret of --scratch
	deadWorker       flaw = "dead-worker"        // reconciles nothing once a call has failed, although its watches come back
	randomName       flaw = "random-name"        // exits if it cannot create a ConfigMap whose name is a UUID
	secondCall       flaw = "second-call"        // gets its namespace twice, and guards only the first
	outlivesLease    flaw = "outlives-lease"     // goes on writing through a slow shutdown once it has lost its Lease
	lostWatch        flaw = "lost-watch"         // never watches again once a watch has ended or been throttled
	resumes          flaw = "resumes"            // once it has lost its Lease, it starts again without one
	leaksThreads     flaw = "leaks-threads"      // starts a thread that never ends at each new watch
	leaksWatches     flaw = "leaks-watches"      // opens one more watch at each new watch
	neverResets      flaw = "never-resets"       // doubles its pause before each new watch of its life

	// These need --probe-every.
	flips flaw = "flips" // takes a failed read for "not ready"
	loops flaw = "loops" // after a failed read, writes a new status at each of its own events

	// These need --parts.
	appendsTwice   flaw = "appends-twice"   // appends its finalizer again after a lost response
	finalizerFirst flaw = "finalizer-first" // drops its finalizer before the parts
	trustsCache    flaw = "trusts-cache"    // deletes parts on the word of its cache
	needsEvent     flaw = "needs-event"     // has no finalizer, and cleans up only on a DELETED event

	// These need --life, and begin with the first outage.
	givesUp              flaw = "gives-up"               // marks all work Failed
	dropsWork            flaw = "drops-work"             // loses what was asked during an outage, and does later work
	secondControllerDead flaw = "second-controller-dead" // serves Widgets, and no Gadgets
	stopsUpdating        flaw = "stops-updating"         // creates and deletes, and follows no change
	stopsDeleting        flaw = "stops-deleting"         // keeps its finalizer for ever
)

var allFlaws = []flaw{
	exitAtStartup, stuckAtStartup, hotLoop, ignoreRetryAfter, noTimeout,
	swallowError, duplicate, nilPointer, readyTooSoon,
	endlessError, strictDiscovery, needsCRD, leak, deadWorker, randomName, secondCall, lostWatch, outlivesLease,
	resumes, leaksThreads, leaksWatches, neverResets, flips, loops,
	appendsTwice, finalizerFirst, trustsCache, needsEvent,
	givesUp, dropsWork, secondControllerDead, stopsUpdating, stopsDeleting,
}

// flaws is those that are planted.
type flaws []flaw

func (f flaws) has(one flaw) bool { return slices.Contains(f, one) }

func (f flaws) any() bool { return slices.ContainsFunc(allFlaws, f.has) }

func (f *flaws) String() string { return fmt.Sprint(*f) }

func (f *flaws) Set(names string) error {
	for name := range strings.SplitSeq(names, ",") {
		if name != "" && !slices.Contains(allFlaws, flaw(name)) {
			return fmt.Errorf("choose from %v", allFlaws)
		}
		*f = append(*f, flaw(name))
	}
	return nil
}
