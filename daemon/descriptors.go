package daemon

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

// checkRoom refuses a long-lived request once the system's limit on open files is near.
func (d *daemon) checkRoom(w http.ResponseWriter) error {
	if openConnections.Load()+int64(d.relay.Streams()) <= descriptorLimit()-spareDescriptors {
		return nil
	}
	w.Header().Set("Connection", "close")
	return fault.New(http.StatusTooManyRequests, "gaiad is at this system's limit of %d open files", descriptorLimit()).
		Fix("try again when some requests have ended, or raise `ulimit -Hn` and run `gaiad restart`").Retry(time.Second)
}
