package main

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A query for web.test, of type A.
var query = []byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03web\x04test\x00\x00\x01\x00\x01")

func dials() result { return churn("tcp") }

// lookups takes a new port for each query, as resolvers do.
func lookups() result { return churn("udp") }

// churn opens a socket for each exchange.
func churn(network string) result {
	for range *files {
		file, err := os.Open(os.DevNull)
		check(err)
		defer file.Close()
	}
	return repeat(func() {
		connection, err := net.Dial(network, *address)
		check(err)
		defer connection.Close()
		check(connection.SetDeadline(time.Now().Add(10 * time.Second)))
		_, err = connection.Write(query)
		check(err)
		_, err = connection.Read(make([]byte, 512))
		check(err)
	})
}

// repeat has each caller do the work again and again, and gives their rate together.
func repeat(work func()) result {
	var (
		all  sync.WaitGroup
		done atomic.Int64
	)
	deadline := time.Now().Add(*duration)
	for range *count {
		all.Go(func() {
			for ; time.Now().Before(deadline); done.Add(1) {
				work()
			}
		})
	}
	all.Wait()
	return result{"rate": float64(done.Load()) / duration.Seconds()}
}
