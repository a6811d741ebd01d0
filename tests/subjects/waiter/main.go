// Waiter does what the fast clock may skip, and what it must not.
//
//	waiter dial ADDRESS   dials for an hour, and gives up
//	waiter once ADDRESS   dials once, and says how long that took
//	waiter work URL       computes, waits for a child and for that server, and fails if its clock jumps meanwhile
//	waiter suspicious     fails if its clock runs ahead of the machine's
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

func main() {
	// Without a timer there would be nothing to skip to.
	go func() {
		for range time.Tick(time.Minute) {
		}
	}()
	switch os.Args[1] {
	case "dial":
		var err error
		for began := time.Now(); time.Since(began) < time.Hour; time.Sleep(10 * time.Second) {
			_, err = net.Dial("tcp", os.Args[2])
		}
		log.Fatal(err)
	case "once":
		began := time.Now()
		if _, err := net.Dial("tcp", os.Args[2]); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("connected after %.0f s\n", time.Since(began).Seconds())
	case "work":
		unskipped("computing", func() error {
			for began := time.Now(); time.Since(began) < 300*time.Millisecond; {
			}
			return nil
		})
		unskipped("a child", exec.Command("sleep", "0.3").Run)
		for _, url := range os.Args[2:] {
			unskipped(url, func() error { _, err := http.Get(url); return err })
		}
		time.Sleep(time.Hour)
	case "suspicious":
		unskipped("sleeping", func() error { time.Sleep(3 * time.Second); return nil })
	}
}

// The system call is past the vDSO, and so gives the real time.
func realTime() time.Duration {
	var info syscall.Sysinfo_t
	if err := syscall.Sysinfo(&info); err != nil {
		log.Fatal(err)
	}
	return time.Duration(info.Uptime) * time.Second
}

func unskipped(what string, act func() error) {
	began, really := time.Now(), realTime()
	if err := act(); err != nil {
		log.Fatal(err)
	}
	// The uptime is in whole seconds.
	if skipped := time.Since(began) - (realTime() - really); skipped > 1200*time.Millisecond {
		log.Fatalf("%v were skipped during %s", skipped, what)
	}
	fmt.Println("nothing was skipped during", what)
}
