package harness

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/internal/clock"
)

// Cluster is an OpenAI-compatible server with the one model "big", which schedules its own requests.
type Cluster struct {
	*httptest.Server
	Tokens int           // of each answer
	Pace   time.Duration // between two of them

	Fail atomic.Int32 // the status of every chat, unless 0
	Open atomic.Int32 // chats

	mu   sync.Mutex
	hold chan struct{}
	seen []*http.Request
}

// NewCluster starts one that answers with a single token.
func NewCluster(t testing.TB) *Cluster {
	s := &Cluster{Tokens: 1}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Stop)
	return s
}

// Stop ends its answers too.
func (s *Cluster) Stop() {
	_ = s.Listener.Close()
	s.CloseClientConnections()
	s.Close()
}

// Hold keeps every request waiting until letGo is called.
func (s *Cluster) Hold() (letGo func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hold := make(chan struct{})
	s.hold = hold
	return func() { close(hold) }
}

// Seen lists the requests whose path ends so.
func (s *Cluster) Seen(suffix string) []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.seen), func(r *http.Request) bool { return !strings.HasSuffix(r.URL.Path, suffix) })
}

func (s *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	s.mu.Lock()
	s.seen = append(s.seen, r)
	hold := s.hold
	s.mu.Unlock()
	if r.URL.Path == "/v1/chat/completions" {
		s.Open.Add(1)
		defer s.Open.Add(-1)
	}
	if hold != nil {
		select {
		case <-hold:
		case <-r.Context().Done():
			return
		}
	}
	switch r.URL.Path {
	case "/v1/models":
		fmt.Fprint(w, `{"object":"list","data":[{"id":"big","object":"model","owned_by":"vllm","max_model_len":131072}]}`)
	case "/v1/embeddings":
		fmt.Fprint(w, `{"model":"big","data":[{"index":0,"embedding":[1,0]}]}`)
	case "/v1/chat/completions":
		s.chat(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *Cluster) chat(w http.ResponseWriter, r *http.Request) {
	if status := int(s.Fail.Load()); status != 0 {
		http.Error(w, `{"error":{"message":"the service says no"}}`, status)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(choice string) {
		fmt.Fprintf(w, `data: {"id":"c","object":"chat.completion.chunk","created":1,"model":"big","choices":[{"index":0,%s}]}`+"\n\n", choice)
		w.(http.Flusher).Flush()
	}
	began := time.Now()
	for i := range s.Tokens {
		if clock.Sleep(r.Context(), time.Until(began.Add(time.Duration(i)*s.Pace))) != nil {
			return
		}
		send(`"delta":{"content":"Far "},"finish_reason":null`)
	}
	send(`"delta":{},"finish_reason":"stop"`)
	fmt.Fprint(w, "data: [DONE]\n\n")
}
