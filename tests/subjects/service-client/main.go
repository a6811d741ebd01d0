// Command service-client calls services with net/http and grpc-go, and prints what comes back.
//
//	service-client serve SOCKET     serves gRPC's health service
//	service-client ADDRESS...       each an https URL, a unix socket or a gRPC server's HOST:443
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if os.Args[1] == "serve" {
		server := grpc.NewServer()
		healthpb.RegisterHealthServer(server, health.NewServer())
		log.Fatal(server.Serve(must(net.Listen("unix", os.Args[2]))))
	}
	for _, address := range os.Args[1:] {
		if strings.HasPrefix(address, "https://") {
			reply := must(http.Get(address))
			fmt.Println("go:", reply.StatusCode, string(must(io.ReadAll(reply.Body))))
			continue
		}
		transport := credentials.NewTLS(nil)
		if strings.HasPrefix(address, "unix:") {
			transport = insecure.NewCredentials()
		}
		client := healthpb.NewHealthClient(must(grpc.NewClient(address, grpc.WithTransportCredentials(transport))))
		code := func(service string) string {
			_, err := client.Check(context.Background(), &healthpb.HealthCheckRequest{Service: service})
			return status.Code(err).String()
		}
		fmt.Println("grpc:", address, code(""), code(""), code("unknown"))
	}
}
