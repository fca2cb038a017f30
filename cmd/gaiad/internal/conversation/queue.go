package conversation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
)

// watchQueue shows the agent's place in the queue for the model, which only the built-in agent tells by itself.
func (r *run) watchQueue(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for r.agent.ID != BuiltIn && clock.Sleep(ctx, time.Second) == nil {
			queue, _ := r.daemon.Queue(ctx) // the run itself meets any failure
			if i := slices.IndexFunc(queue.Waiting, func(w client.SlotWaiter) bool { return w.Holder == r.agent.ID }); i >= 0 {
				r.telling.Lock()
				r.progress(fmt.Sprintf("Waiting for the model: position %d of %d, and %s", i+1, len(queue.Waiting), queue.Waiting[i].Reason))
				r.telling.Unlock()
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}
