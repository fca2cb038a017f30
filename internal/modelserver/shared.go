package modelserver

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Lemonade answers these routes only once it has stopped a model, which may have to finish an answer first. Each call
// holds one of its few threads until then, even if the caller has hung up, so polling would leave it none.
var blockingRoutes = map[string]bool{"/health": true, "/models": true}

// How long a call that its caller has left keeps others from being made. A connection across a network can be lost unnoticed.
const (
	ownLinger      = time.Hour
	externalLinger = 2 * time.Minute
)

type question struct {
	Endpoint
	path string
}

// sharedCall is everyone who is asking one question.
type sharedCall struct {
	users int           // sharedCalls.mu guards it
	turn  chan struct{} // full while a call is open; its holder owns answer and answered
	begun atomic.Uint64 // calls

	answer   []byte
	answered uint64 // the number of the call that gave it
}

var sharedCalls = struct {
	mu   sync.Mutex
	open map[question]*sharedCall
}{open: map[question]*sharedCall{}}

func (q question) join() (call *sharedCall, leave func()) {
	sharedCalls.mu.Lock()
	defer sharedCalls.mu.Unlock()
	call = sharedCalls.open[q]
	if call == nil {
		call = &sharedCall{turn: make(chan struct{}, 1)}
		sharedCalls.open[q] = call
	}
	call.users++
	return call, func() {
		sharedCalls.mu.Lock()
		defer sharedCalls.mu.Unlock()
		call.users--
		if call.users == 0 {
			delete(sharedCalls.open, q)
		}
	}
}

// ask makes one call at a time. Those who come during one share the next, so nobody is told what was true before they asked.
func (q question) ask(ctx context.Context) ([]byte, error) {
	call, leave := q.join()
	defer leave()
	earlier := call.begun.Load()
	select {
	case call.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, q.unreachable(context.Cause(ctx))
	}
	if answer := call.answer; call.answered > earlier {
		<-call.turn
		return answer, nil
	}

	var answer []byte
	done := make(chan error, 1)
	open, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	_, leaveLater := q.join()
	go func() {
		defer leaveLater()
		defer hangUp()
		number := call.begun.Add(1)
		raw, err := q.read(open, http.MethodGet, q.path, nil)
		if err == nil {
			answer, call.answer, call.answered = raw, raw, number
		}
		<-call.turn
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		timer := time.AfterFunc(q.linger(), hangUp)
		context.AfterFunc(open, func() { timer.Stop() })
		return nil, q.unreachable(context.Cause(ctx))
	}
}

func (e Endpoint) linger() time.Duration {
	if e.External {
		return externalLinger
	}
	return ownLinger
}

func (e Endpoint) unreachable(cause error) error {
	return fmt.Errorf("%w at %s: %w", ErrUnreachable, e.BaseURL, cause)
}
