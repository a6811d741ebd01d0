package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
)

func put() result {
	return call("Put", append([]byte{0x0a, 3, 'k', 'e', 'y', 0x12, 100}, make([]byte, 100)...))
}

func get() result {
	return call("Range", []byte{0x0a, 3, 'k', 'e', 'y'})
}

// call repeats one gRPC call of etcd's on one connection, as the API server's client does.
func call(method string, message []byte) result {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: &http.Transport{Protocols: &protocols, MaxConnsPerHost: 1}}
	body := append([]byte{0, 0, 0, 0, byte(len(message))}, message...)
	return repeat(func() {
		response, err := client.Post("http://"+*address+"/etcdserverpb.KV/"+method, "application/grpc", bytes.NewReader(body))
		check(err)
		_, err = io.Copy(io.Discard, response.Body)
		check(err)
		if status := response.Trailer.Get("grpc-status"); status != "0" {
			log.Fatalf("gRPC status %q", status)
		}
	})
}
