// The load that no common tool makes. Each command prints one JSON object, and talks only to loopback.
package main

import (
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

var (
	address  = flag.String("address", "", "where to dial, or for echo to listen")
	count    = flag.Int("count", 1, "how many connections, watches or callers")
	duration = flag.Duration("for", 3*time.Second, "how long")
	delay    = flag.Duration("delay", 100*time.Millisecond, "the latency that was asked for")
	files    = flag.Int("files", 0, "how many other descriptors to hold")
)

type result map[string]float64

func main() {
	flag.Parse()
	if host, _, _ := net.SplitHostPort(*address); !net.ParseIP(host).IsLoopback() {
		log.Fatal("-address must be on loopback")
	}
	commands := map[string]func() result{
		"echo": echo, "idle": idle, "latency": latency, "streams": streams, "watches": watches, "put": put, "range": get,
		"dials": dials, "lookups": lookups,
	}
	command, known := commands[flag.Arg(0)]
	if !known {
		log.Fatal("unknown command")
	}
	check(json.NewEncoder(os.Stdout).Encode(command()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func echo() result {
	listener, err := net.Listen("tcp", *address)
	check(err)
	for {
		connection, err := listener.Accept()
		check(err)
		go func() {
			defer connection.Close()
			// Hiding the type keeps io.Copy from taking a pipe for each connection.
			_, _ = io.CopyBuffer(struct{ io.Writer }{connection}, struct{ io.Reader }{connection}, make([]byte, 4096))
		}()
	}
}

func dialAll() []net.Conn {
	connections := make([]net.Conn, *count)
	for i := range connections {
		var err error
		connections[i], err = net.Dial("tcp", *address)
		check(err)
	}
	return connections
}

func ping(connection net.Conn) time.Duration {
	start, bytes := time.Now(), make([]byte, 16)
	_, err := connection.Write(bytes)
	check(err)
	_, err = io.ReadFull(connection, bytes)
	check(err)
	return time.Since(start)
}

// idle says so once each connection has been used, and holds them until its input closes.
func idle() result {
	connections := dialAll()
	for _, connection := range connections {
		ping(connection)
	}
	check(json.NewEncoder(os.Stdout).Encode(result{}))
	_, _ = io.Copy(io.Discard, os.Stdin)
	return result{"held": float64(len(connections))}
}

// latency spreads the connections' pings evenly over the delay, and measures how far each is from it.
func latency() result {
	var (
		mutex  sync.Mutex
		errors []time.Duration
		all    sync.WaitGroup
	)
	connections := dialAll()
	deadline := time.Now().Add(*duration)
	for i, connection := range connections {
		all.Go(func() {
			ping(connection)
			time.Sleep(*delay * time.Duration(i) / time.Duration(*count))
			for time.Now().Before(deadline) {
				took := ping(connection)
				mutex.Lock()
				errors = append(errors, took-*delay)
				mutex.Unlock()
			}
		})
	}
	all.Wait()
	slices.Sort(errors)
	return result{"least": errors[0].Seconds() * 1000, "p99": errors[len(errors)*99/100].Seconds() * 1000}
}
