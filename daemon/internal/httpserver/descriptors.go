package httpserver

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
)

// spareDescriptors are kept from streams and waiters, so that status, a release and a stop still get through.
const spareDescriptors = 128

var (
	openConnections atomic.Int64 // of every server in this process
	descriptorLimit = sync.OnceValue(systemDescriptorLimit)
)

// OpenConnections counts those that the daemon is serving.
func OpenConnections() int64 { return openConnections.Load() }

// CheckRoom refuses a long-lived request once the system's limit on open files is near. outgoing counts the daemon's own connections.
func CheckRoom(w http.ResponseWriter, outgoing int) error {
	if openConnections.Load()+int64(outgoing) <= descriptorLimit()-spareDescriptors {
		return nil
	}
	w.Header().Set("Connection", "close")
	return fault.New(http.StatusTooManyRequests, "gaiad is at this system's limit of %d open files", descriptorLimit()).
		Fix("try again when some requests have ended, or raise `ulimit -Hn` and run `gaiad restart`").Retry(time.Second)
}
