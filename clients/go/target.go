package brownout

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/client-go/rest"

	"brownout.example/brownout/brownoutv1"
)

// Match selects traffic as a profile's matcher does.
type Match = brownoutv1.Match

// Target is a listener that only one test uses.
type Target struct {
	// Name is what the server calls it.
	Name string
	// Address is where clients dial its first endpoint.
	Address string
	// Config leads through Brownout. Only WrapConfig sets it.
	Config *rest.Config
	// Kubeconfig is the path of a file that does the same.
	Kubeconfig string

	server   *Server
	cursor   atomic.Uint64
	reporter reporter
	// directKubeconfig leads past Brownout, for the profile's commands.
	directKubeconfig string
	give             func(name string)
}

// Wrap puts a private target in front of any server.
func (s *Server) Wrap(t testing.TB, protocol brownoutv1.Protocol, upstream string) *Target {
	t.Helper()
	return s.AddTarget(t, &brownoutv1.AddTargetRequest{Protocol: protocol, Endpoints: []*brownoutv1.Endpoint{{Upstream: upstream}}})
}

// AddTarget is Wrap with every setting, TLS included.
func (s *Server) AddTarget(t testing.TB, request *brownoutv1.AddTargetRequest) *Target {
	t.Helper()
	target, _ := s.addTarget(t, request)
	return target
}

func (s *Server) addTarget(t testing.TB, request *brownoutv1.AddTargetRequest) (*Target, []byte) {
	t.Helper()
	added, err := call(s.Control.AddTarget, request)
	must(t, "add a target", err)
	target := &Target{Name: added.Target.Name, Address: added.Target.Endpoints[0].Listen, server: s}
	target.reporter.control = s.Control
	t.Cleanup(func() {
		if _, err := call(s.Control.RemoveTarget, &brownoutv1.RemoveTargetRequest{Name: target.Name}); err != nil {
			t.Logf("brownout: remove %s: %v", target.Name, err)
		}
	})
	return target, added.Kubeconfig
}

// Await waits up to a minute for a matching response that came after the last Hold or Await on this target.
func (target *Target) Await(t testing.TB, match *Match) *brownoutv1.Event {
	t.Helper()
	return target.AwaitWithin(t, time.Minute, match)
}

// AwaitWithin is Await with another time limit. A failure lists the responses that came instead.
func (target *Target) AwaitWithin(t testing.TB, limit time.Duration, match *Match) *brownoutv1.Event {
	t.Helper()
	found, err := target.server.Control.Await(context.Background(), &brownoutv1.AwaitRequest{
		Cursor:  target.cursor.Load(),
		Filter:  &brownoutv1.EventFilter{Target: target.Name, Match: match},
		Timeout: durationpb.New(limit),
	})
	must(t, "await "+match.String(), err)
	target.cursor.Store(found.Cursor)
	return found.Events[0]
}
