// Uses etcd's own client, and prints which of its typed errors came back.
//
//	etcd-client ENDPOINT put|get KEY
//	etcd-client ENDPOINT watch KEY...
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/status"
)

var typedErrors = map[string]error{
	"ErrNoLeader":        rpctypes.ErrNoLeader,
	"ErrLeaderChanged":   rpctypes.ErrLeaderChanged,
	"ErrTimeout":         rpctypes.ErrTimeout,
	"ErrTooManyRequests": rpctypes.ErrTooManyRequests,
	"ErrNoSpace":         rpctypes.ErrNoSpace,
	"ErrCompacted":       rpctypes.ErrCompacted,
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: etcd-client ENDPOINT put|get|watch KEY...")
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: os.Args[1:2], Logger: zap.NewNop()})
	if err != nil {
		log.Fatal(err)
	}
	ctx, keys := context.Background(), os.Args[3:]
	switch os.Args[2] {
	case "put":
		_, err = client.Put(ctx, keys[0], "value")
	case "get":
		_, err = client.Get(ctx, keys[0])
	default:
		watchAll(clientv3.WithRequireLeader(ctx), client, keys)
		return
	}
	fmt.Println(name(err))
}

// watchAll puts every key's watch on one stream.
func watchAll(ctx context.Context, client *clientv3.Client, keys []string) {
	var watches sync.WaitGroup
	for _, key := range keys {
		responses := client.Watch(ctx, key)
		watches.Go(func() {
			for response := range responses {
				fmt.Println(key, len(response.Events), name(response.Err()))
			}
		})
	}
	fmt.Println("open")
	watches.Wait()
}

func name(err error) string {
	if err == nil {
		return "ok"
	}
	for name, typed := range typedErrors {
		if errors.Is(err, typed) {
			return name
		}
	}
	return fmt.Sprintf("%s: %s", status.Code(err), status.Convert(err).Message())
}
