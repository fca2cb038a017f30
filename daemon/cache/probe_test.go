package cache

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// stall is how long a slow save or restore takes.
const stall = 4 * unnoticed

// probeStalling probes a one-seat server that reads at once. slow is told of each save and restore, with its number from 1.
func probeStalling(t *testing.T, slow func(action string, n int) bool) verdict {
	t.Parallel()
	c := New(Options{Paths: newStore(t).paths})
	folder := lemonade.SeatFolder(c.Paths)
	testkit.Check(t, os.MkdirAll(folder, 0o700))
	held, calls := 0, map[string]int{}
	llama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Prompt   []int32
			Filename string
		}
		_ = json.NewDecoder(r.Body).Decode(&body)
		action := r.URL.Query().Get("action")
		if action == "" {
			held = len(body.Prompt)
			fmt.Fprint(w, `data: {"timings":{"prompt_n":1},"completion_probabilities":[{"top_logprobs":[{"id":1}]}]}`+"\n\n")
			return
		}
		if calls[action]++; slow(action, calls[action]) {
			time.Sleep(stall)
		}
		_ = os.WriteFile(filepath.Join(folder, body.Filename), make([]byte, held), 0o600) // the probe checks its size
		fmt.Fprintf(w, `{"n_saved":%d,"n_written":%[1]d}`, held)
	}))
	defer llama.Close()
	v, err := c.tryRestoring(t.Context(), &server{endpoint: modelserver.Endpoint{BaseURL: llama.URL}}, 0)
	testkit.Check(t, err)
	return v
}

func TestOneStallDoesNotDecideAVerdict(t *testing.T) {
	v := probeStalling(t, func(action string, n int) bool {
		return (action == "save" && n == ProbeTokens/probeStep) || (action == "restore" && n == 1)
	})
	testkit.Equal(t, "the mode", v.Mode, client.SaveBoundary)
	testkit.Equal(t, "the stall counts as a save's time", v.Save >= stall/ProbeTokens, false)
}

func TestRestoresThatAreAllSlowTurnSavingOff(t *testing.T) {
	v := probeStalling(t, func(action string, _ int) bool { return action == "restore" })
	testkit.Equal(t, "the mode", v.Mode, client.SaveOff)
	testkit.Contains(t, v.Reason, "hardly faster")
}
