package main

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

var watchIsLost atomic.Bool

// watchingOnce is the flaw lost-watch.
type watchingOnce struct{ next http.RoundTripper }

func (w watchingOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	if !request.URL.Query().Has("watch") {
		return w.next.RoundTrip(request)
	}
	if watchIsLost.Load() {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	response, err := w.next.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusTooManyRequests {
		watchIsLost.Store(true)
	} else if !request.URL.Query().Has("sendInitialEvents") {
		response.Body = lastWatch{response.Body, time.Time{}}
	} else {
		// A server that cannot send initial events ends such a watch at once, and the informer lists instead.
		response.Body = lastWatch{response.Body, time.Now().Add(time.Second)}
	}
	return response, err
}

type lastWatch struct {
	io.ReadCloser
	countsFrom time.Time
}

func (l lastWatch) Close() error {
	if time.Now().After(l.countsFrom) {
		watchIsLost.Store(true)
	}
	return l.ReadCloser.Close()
}
