// Package brownout injects faults from Go tests, and fails them with Brownout's verdict.
//
// Everything is undone by the test's cleanup, or by the death of the test process.
package brownout

import (
	"context"
	"crypto/tls"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"brownout.example/brownout/brownoutv1"
)

// callTimeout bounds the calls that never wait for traffic.
const callTimeout = time.Minute

// Server is a connection to a running Brownout. Parallel tests may share one.
type Server struct {
	// Control has every RPC, as generated.
	Control brownoutv1.ControlClient

	address string
	access  Access
}

// Access holds credentials for the control service.
type Access struct {
	Token string
	TLS   *tls.Config
}

// Start dials BROWNOUT_CONTROL, with BROWNOUT_TOKEN, if that is set. Otherwise it starts
// BROWNOUT_BIN, or brownout from PATH, for as long as the test lasts.
func Start(t testing.TB) *Server {
	t.Helper()
	access := Access{Token: os.Getenv("BROWNOUT_TOKEN")}
	if address := os.Getenv("BROWNOUT_CONTROL"); address != "" {
		return Dial(t, address, access)
	}
	return Dial(t, launch(t, "serve", "--control", "127.0.0.1:0", "--until-stdin-closes"), access)
}

// Dial connects to HOST:PORT or unix:PATH.
func Dial(t testing.TB, address string, access Access) *Server {
	t.Helper()
	transport := insecure.NewCredentials()
	if access.TLS != nil {
		transport = credentials.NewTLS(access.TLS)
	}
	connection, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(transport), grpc.WithPerRPCCredentials(bearer(access.Token)), grpc.WithNoProxy())
	must(t, "dial "+address, err)
	t.Cleanup(func() { _ = connection.Close() })
	return &Server{Control: brownoutv1.NewControlClient(connection), address: address, access: access}
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

// call makes an RPC that answers promptly. It does not use the test's context, which ends before cleanup.
func call[Request, Response any](
	rpc func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return rpc(ctx, request)
}

func must(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("brownout: %s: %s", doing, status.Convert(err).Message())
	}
}
