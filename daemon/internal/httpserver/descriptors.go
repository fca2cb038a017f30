package httpserver

import (
	"container/list"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
)

// spareDescriptors are kept from streams and waiters, so that status, a release and a stop still get through.
const spareDescriptors = 128

var (
	connections     = connectionTable{unused: map[net.Conn]*list.Element{}, closed: map[net.Conn]bool{}} // of every server in this process
	descriptorLimit = sync.OnceValue(systemDescriptorLimit)
)

// OpenConnections counts those that the daemon is serving.
func OpenConnections() int64 { return connections.open.Load() }

// CheckRoom refuses a long-lived request once the system's limit on open files is near. outgoing counts the daemon's own connections.
func CheckRoom(w http.ResponseWriter, outgoing int) error {
	if connections.makeRoom(descriptorLimit() - spareDescriptors - int64(outgoing)) {
		return nil
	}
	w.Header().Set("Connection", "close")
	return fault.New(http.StatusTooManyRequests, "gaiad is at this system's limit of %d open files", descriptorLimit()).
		Fix("try again when some requests have ended, or raise `ulimit -Hn` and run `gaiad restart`").Retry(time.Second)
}

// Admit is called once a request's credential has been accepted. Until then, its connection may be closed to make room.
func Admit(r *http.Request) {
	if conn, found := r.Context().Value(connKey{}).(net.Conn); found {
		connections.mu.Lock()
		defer connections.mu.Unlock()
		connections.dropUnusedLocked(conn)
	}
}

// connectionTable knows which connections carry no admitted request, and so can be closed when descriptors run short.
type connectionTable struct {
	open atomic.Int64

	mu     sync.Mutex // guards the rest
	unused map[net.Conn]*list.Element
	byAge  list.List         // of the same connections, the longest unused first
	closed map[net.Conn]bool // by makeRoom, and already left out of open
}

func (t *connectionTable) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		t.open.Add(1)
		t.makeRoom(descriptorLimit() - spareDescriptors/2)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropUnusedLocked(conn)
	switch {
	case state == http.StateClosed && t.closed[conn]:
		delete(t.closed, conn)
	case state == http.StateClosed:
		t.open.Add(-1)
	case state == http.StateHijacked:
		t.open.Add(-1) // its end is not reported
	case !t.closed[conn]:
		t.unused[conn] = t.byAge.PushBack(conn)
	}
}

func (t *connectionTable) dropUnusedLocked(conn net.Conn) {
	if element := t.unused[conn]; element != nil {
		t.byAge.Remove(element)
		delete(t.unused, conn)
	}
}

// makeRoom closes unused connections until at most limit are open, and reports whether it got there.
func (t *connectionTable) makeRoom(limit int64) bool {
	for t.open.Load() > limit {
		oldest := t.takeOldest()
		if oldest == nil {
			return false
		}
		_ = oldest.Close()
	}
	return true
}

func (t *connectionTable) takeOldest() net.Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byAge.Len() == 0 {
		return nil
	}
	conn := t.byAge.Remove(t.byAge.Front()).(net.Conn)
	delete(t.unused, conn)
	t.closed[conn] = true
	t.open.Add(-1)
	return conn
}
