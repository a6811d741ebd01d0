// Stands in for a kubelet's exec endpoint, so that a real API server has something to upgrade to.
// Every command is `cat`. It prints its port.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

func main() {
	server := httptest.NewTLSServer(http.HandlerFunc(exec))
	fmt.Println(server.Listener.Addr().(*net.TCPAddr).Port)
	select {}
}

func exec(response http.ResponseWriter, request *http.Request) {
	if _, err := httpstream.Handshake(request, response, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	const streamCount = 4 // error, stdin, stdout and stderr
	opened := make(chan httpstream.Stream, streamCount)
	connection := spdy.NewResponseUpgrader().UpgradeResponse(response, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			opened <- stream
		}()
		return nil
	})
	if connection == nil {
		return
	}
	streams := map[string]httpstream.Stream{}
	for range streamCount {
		stream := <-opened
		streams[stream.Headers().Get(corev1.StreamType)] = stream
	}
	if _, err := io.Copy(streams[corev1.StreamTypeStdout], streams[corev1.StreamTypeStdin]); err == nil {
		_, _ = io.WriteString(streams[corev1.StreamTypeError], `{"status":"Success"}`)
	}
	for _, stream := range streams {
		_ = stream.Close()
	}
	<-connection.CloseChan()
}
