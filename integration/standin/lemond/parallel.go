package main

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/integration/standin/lemond/script"
)

// places is max_loaded_models, which counts for each type of model.
func (s *server) places() int { return max(s.behaviour().MaxLoaded, 1) }

// evictedBy lists the models that have to go for wanted to load: the least recently used of its pool, busy or not, and the NPU's.
func (s *server) evictedBy(wanted script.Model) (evicted []*model) {
	var pool []*model
	for _, m := range s.running() {
		switch {
		case m.ID == wanted.ID, onNPU(m.Model) && onNPU(wanted) && (recipe(m.Model) != "flm" || recipe(wanted) != "flm"):
			evicted = append(evicted, m)
		case kind(m.Model) == kind(wanted):
			pool = append(pool, m)
		}
	}
	return append(evicted, pool[:max(len(pool)+1-s.places(), 0)]...)
}

func onNPU(m script.Model) bool {
	return slices.Contains([]string{"flm", "ryzenai-llm", "whispercpp"}, recipe(m))
}

// serveProps answers for the process of a scripted model, until that ends.
func (m *model) serveProps(slots int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return
	}
	m.url, m.slots = "http://"+listener.Addr().String(), slots
	mux := http.NewServeMux()
	mux.HandleFunc("GET /props", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"total_slots": slots, "default_generation_settings": object{"n_ctx": m.contextSize}})
	})
	props := &http.Server{Handler: mux}
	go func() { _ = props.Serve(listener) }()
	go func() {
		<-m.exited
		_ = props.Close()
	}()
}

// seat is one answer in a model's shared context.
type seat struct {
	tokens   int
	overflow bool
}

// takeSeat waits for one of the model's slots. If the context overflows, every answer in it fails.
// A prompt costs a token for each byte, or more if it says script.Expand.
func (g generation) takeSeat() *seat {
	taken := &seat{tokens: len(g.Messages)}
	if strings.Contains(string(g.Messages), script.Expand) {
		taken.tokens = g.model.contextSize * 3 / 4
	}
	m := g.model
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(m.seats) >= cmp.Or(m.slots, 1) {
		g.mu.Unlock()
		time.Sleep(time.Millisecond)
		g.mu.Lock()
	}
	m.seats = append(m.seats, taken)
	used := 0
	for _, other := range m.seats {
		used += other.tokens
	}
	for _, other := range m.seats {
		other.overflow = other.overflow || (len(m.seats) > 1 && used > m.contextSize)
	}
	return taken
}

func (g generation) leaveSeat() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.model.seats = slices.DeleteFunc(g.model.seats, func(other *seat) bool { return other == g.seat })
}

// overflowed gives the recorded failure if the answer's context has overflowed.
func (g generation) overflowed() bool {
	g.mu.Lock()
	overflow := g.seat.overflow
	g.mu.Unlock()
	if !overflow {
		return false
	}
	g.leaveSeat() // as llama-server does, before it takes up the next request
	g.record(script.Overflowed, g.model.ID)
	failure := backendError(http.StatusInternalServerError, "server_error", "Context size has been exceeded.")
	if g.Stream {
		g.event("", failure)
	} else {
		g.reply(http.StatusInternalServerError, failure)
	}
	return true
}
