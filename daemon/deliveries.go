package daemon

import (
	"sync"
	"time"
)

const deliveryWait = 5 * time.Second

// deliveries give new processes their secrets.
type deliveries struct{ running sync.WaitGroup }

// run returns after deliveryWait and lets give go on, since a locked credential store waits for
// a password for longer than GAIA's clients wait for an ensure.
func (d *deliveries) run(give func()) {
	done := make(chan struct{})
	d.running.Go(func() {
		defer close(done)
		give()
	})
	select {
	case <-done:
	case <-time.After(deliveryWait):
	}
}
