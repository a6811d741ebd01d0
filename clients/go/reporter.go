package brownout

import (
	"bytes"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"brownout.example/brownout/brownoutv1"
)

const maxLineBytes = 64 << 10

// reporter tells each profile on a target what the target's subject does.
type reporter struct {
	control brownoutv1.ControlClient
	mutex   sync.Mutex
	// runs holds the profiles that listen, each with the reason why it missed a report, if it did.
	runs map[uint64]error
	// life is the present subject's start and exit, which a later profile must learn of too.
	life []*brownoutv1.SubjectEvent
}

func (r *reporter) add(id uint64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.runs == nil {
		r.runs = map[uint64]error{}
	}
	r.runs[id] = nil
	r.send(id, r.life...)
}

func (r *reporter) failure(id uint64) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.runs[id]
}

func (r *reporter) report(event *brownoutv1.SubjectEvent) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch event.Event.(type) {
	case *brownoutv1.SubjectEvent_Started:
		r.life = []*brownoutv1.SubjectEvent{event}
	case *brownoutv1.SubjectEvent_Stopping:
		r.life = nil
	case *brownoutv1.SubjectEvent_Exited:
		if r.life != nil {
			r.life = append(r.life, event)
		}
	}
	for id := range r.runs {
		r.send(id, event)
	}
}

func (r *reporter) reportTo(id uint64, event *brownoutv1.SubjectEvent) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.send(id, event)
}

func (r *reporter) send(id uint64, events ...*brownoutv1.SubjectEvent) {
	_, err := call(r.control.ReportSubject, &brownoutv1.ReportSubjectRequest{Id: id, Events: events})
	switch code := status.Code(err); {
	case r.runs[id] != nil || code == codes.OK:
	case code == codes.FailedPrecondition || code == codes.NotFound:
		delete(r.runs, id)
	default:
		r.runs[id] = err
	}
}

// lineWriter reports what is written to it, line by line.
type lineWriter struct {
	reporter *reporter
	mutex    sync.Mutex
	partial  []byte
}

func (w *lineWriter) Write(written []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for piece := range bytes.Lines(written) {
		w.partial = append(w.partial, piece[:min(len(piece), maxLineBytes-len(w.partial))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			line := strings.ToValidUTF8(string(w.partial), "\uFFFD")
			w.reporter.report(&brownoutv1.SubjectEvent{Event: &brownoutv1.SubjectEvent_Output{Output: line}})
			w.partial = w.partial[:0]
		}
	}
	return len(written), nil
}
