package main

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// streams sends random bytes to an echo server, and compares checksums after a half-close.
func streams() result {
	var (
		all          sync.WaitGroup
		total, wrong atomic.Int64
	)
	connections := dialAll()
	deadline := time.Now().Add(*duration)
	for i, connection := range connections {
		sent := make(chan []byte, 1)
		go func() {
			random, sum, piece := rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}), sha256.New(), make([]byte, 4096)
			for time.Sleep(rand.N(5 * time.Second)); time.Now().Before(deadline); time.Sleep(rand.N(5 * time.Second)) {
				piece := piece[:1+rand.N(len(piece))]
				_, _ = random.Read(piece)
				_, err := io.MultiWriter(sum, connection).Write(piece)
				check(err)
			}
			check(connection.(*net.TCPConn).CloseWrite())
			sent <- sum.Sum(nil)
		}()
		all.Go(func() {
			sum := sha256.New()
			length, err := io.CopyBuffer(sum, struct{ io.Reader }{connection}, make([]byte, 4096))
			total.Add(length)
			if err != nil || !bytes.Equal(sum.Sum(nil), <-sent) {
				wrong.Add(1)
			}
		})
	}
	all.Wait()
	return result{"bytes": float64(total.Load()), "wrong": float64(wrong.Load())}
}

// watches has every watch see one ConfigMap count up, with no number missing or out of turn.
func watches() result {
	// The server is a throwaway one on loopback.
	client := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	send := func(method, path, body string) io.ReadCloser {
		request, err := http.NewRequest(method, "https://"+*address+"/api/v1/namespaces/default/configmaps"+path, strings.NewReader(body))
		check(err)
		request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
		response, err := client.Do(request)
		check(err)
		if response.StatusCode >= 300 {
			log.Fatal(response.Status)
		}
		return response.Body
	}
	counter := func(value string) string {
		return fmt.Sprintf(`{"metadata": {"name": "counter"}, "data": {"value": %q}}`, value)
	}
	var (
		opened, all  sync.WaitGroup
		total, wrong atomic.Int64
		last         atomic.Int64
	)
	check(send("POST", "", counter("0")).Close())
	for range *count {
		events := json.NewDecoder(send("GET", "?watch=true&resourceVersion=0&timeoutSeconds=86400&fieldSelector=metadata.name=counter", ""))
		opened.Add(1)
		all.Go(func() {
			for expected := int64(0); ; expected++ {
				var event struct {
					Object struct{ Data struct{ Value string } }
				}
				check(events.Decode(&event))
				if expected == 0 {
					opened.Done()
				}
				if value := event.Object.Data.Value; value == "end" && expected == last.Load()+1 {
					return
				} else if value != strconv.FormatInt(expected, 10) {
					wrong.Add(1)
					return
				}
				total.Add(1)
			}
		})
	}
	opened.Wait()
	for deadline := time.Now().Add(*duration); time.Now().Before(deadline); time.Sleep(time.Second) {
		check(send("PUT", "/counter", counter(strconv.FormatInt(last.Add(1), 10))).Close())
	}
	check(send("PUT", "/counter", counter("end")).Close())
	all.Wait()
	return result{"events": float64(total.Load()), "wrong": float64(wrong.Load())}
}
