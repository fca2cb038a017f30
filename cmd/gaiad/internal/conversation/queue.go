package conversation

import (
	"context"
	"fmt"
	"slices"

	"gaiad/client"
)

// showQueue shows the agent's place in the queue for the model, which only the built-in agent tells by itself.
func (r *run) showQueue(ctx context.Context) {
	queue, _ := r.daemon.Queue(ctx) // the run itself meets any failure
	if i := slices.IndexFunc(queue.Waiting, func(w client.SlotWaiter) bool { return w.Holder == r.agent.ID }); i >= 0 {
		r.telling.Lock()
		defer r.telling.Unlock()
		r.progress(fmt.Sprintf("Waiting for the model: position %d of %d, and %s", i+1, len(queue.Waiting), queue.Waiting[i].Reason))
	}
}
