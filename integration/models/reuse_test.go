package models

import (
	"strings"
	"sync"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
)

// Lemonade closes a connection after a stream, though it says keep-alive.
func TestNoRequestIsLostOnAConnectionThatCarriedAStream(t *testing.T) {
	_, server, app := harness.OpenAIHome(t)
	server.Set(script.Behaviour{Slots: 4})
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 100 {
				if got := app.Attempt(app.ChatRequest("tiny-a", true)); got.Status != 200 || !strings.Contains(got.Body, "[DONE]") {
					t.Errorf("status %d: %s", got.Status, got.Body)
				}
			}
		})
	}
	clients.Wait()
}
