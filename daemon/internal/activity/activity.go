// Package activity knows whether the daemon is busy: a relayed request or one to the OpenAI port
// is open, or the model slot is held or awaited.
package activity

import (
	"slices"
	"sync/atomic"
)

// Tracker is built before the parts that report to it. Watch and OnIdle are called before any of them starts.
type Tracker struct {
	sources []func() bool
	onIdle  []func()
	used    atomic.Bool
}

// Watch adds a part's account of whether it is busy, which must not wait.
func (t *Tracker) Watch(busy func() bool) { t.sources = append(t.sources, busy) }

// OnIdle adds a function to call each time that all work has ended. It must not block.
func (t *Tracker) OnIdle(idle func()) { t.onIdle = append(t.onIdle, idle) }

// Busy reports whether any part is.
func (t *Tracker) Busy() bool {
	return slices.ContainsFunc(t.sources, func(busy func() bool) bool { return busy() })
}

// WorkEnded is called by a part that has become idle.
func (t *Tracker) WorkEnded() {
	t.MarkUsed()
	if t.Busy() {
		return
	}
	for _, idle := range t.onIdle {
		idle()
	}
}

// MarkUsed notes a use of the daemon that makes no part busy.
func (t *Tracker) MarkUsed() { t.used.Store(true) }

// TakeUsed reports whether there has been work since the last call.
func (t *Tracker) TakeUsed() bool { return t.used.Swap(false) || t.Busy() }
