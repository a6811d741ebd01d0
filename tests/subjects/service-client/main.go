// Command service-client calls services with net/http, grpc-go and the AWS SDK, and prints what comes back.
//
//	service-client serve SOCKET                serves gRPC's health service
//	service-client serve-tls ADDRESS CERT KEY  answers every HTTPS request
//	service-client poll URL                    gets it twice a second
//	service-client ADDRESS...                  each an https URL, `aws`, a unix socket or a gRPC server's HOST:443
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
	"time"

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

func get(url string) {
	reply := must(http.Get(url))
	defer reply.Body.Close()
	fmt.Println("go:", reply.StatusCode, string(must(io.ReadAll(reply.Body))))
}

func main() {
	switch os.Args[1] {
	case "serve-tls":
		listener := must(net.Listen("tcp", os.Args[2]))
		fmt.Println("listening")
		greet := func(reply http.ResponseWriter, request *http.Request) { fmt.Fprint(reply, "hello, ", request.Host) }
		log.Fatal(http.ServeTLS(listener, http.HandlerFunc(greet), os.Args[3], os.Args[4]))
	case "poll":
		for range time.Tick(500 * time.Millisecond) {
			get(os.Args[2])
		}
	case "serve":
		server := grpc.NewServer()
		healthpb.RegisterHealthServer(server, health.NewServer())
		log.Fatal(server.Serve(must(net.Listen("unix", os.Args[2]))))
	}
	for _, address := range os.Args[1:] {
		if strings.HasPrefix(address, "https://") {
			get(address)
			continue
		}
		if address == "aws" {
			callAWS()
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
