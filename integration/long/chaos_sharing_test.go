//go:build long

package long

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strings"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/integration/internal/harness"
)

const chaosSeats = 3

// chatter checks that an answer on the port, unless it reports a failure, is whole and comes once.
func (c *chaos) chatter(app harness.OpenAIApp) func(context.Context, instance.Record) {
	return func(ctx context.Context, _ instance.Record) {
		stream := rand.IntN(2) == 0
		reply := app.Attempt(app.ChatRequest([]string{"tiny-a", "tiny-a", "tiny-a", "tiny-b"}[rand.IntN(4)], stream).WithContext(ctx))
		whole := strings.Contains(reply.Body, `"content":"Hello from model A."`) || strings.HasSuffix(reply.Body, "data: [DONE]\n\n")
		switch {
		case strings.Contains(reply.Body, "model_not_loaded"), strings.Contains(reply.Body, "interrupted"):
			c.T.Errorf("an answer was lost to other work: %s", reply.Body)
		case reply.Status != http.StatusOK, strings.Contains(reply.Body, `data: {"error"`):
		case !whole || strings.Count(reply.Body, "Hello") != 1:
			c.T.Errorf("an answer is cut or doubled: %s", reply.Body)
		default:
			c.answers["the port"].Add(1)
		}
	}
}

// inspectSlot checks that the holders are what the one pool can take.
func (c *chaos) inspectSlot(ctx context.Context, record instance.Record) {
	queue, _ := client.New(record.URL(), record.Token).Queue(ctx) // a daemon that has gone has none
	plainLeases := 0
	for _, holder := range queue.Holders {
		if !holder.Shared {
			plainLeases++
		}
		if len(queue.Holders) > chaosSeats || plainLeases > 1 || holder.Model != queue.Holders[0].Model {
			c.T.Errorf("these hold the slot together: %+v", queue.Holders)
		}
	}
}
