package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

// script is a user who is not at a terminal.
type script struct {
	User
	text, notes strings.Builder
}

func (s *script) Present() bool       { return false }
func (s *script) Text(piece string)   { s.text.WriteString(piece) }
func (s *script) Note(message string) { s.notes.WriteString(message) }
func (s *script) Break()              {}

// rig is a daemon whose one agent, gaia, answers as the test says.
type rig struct {
	version string
	answer  func(client.Query) []client.RunEvent
	user    script
	queries []client.Query
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch path := request.URL.Path; {
	case strings.HasSuffix(path, "/agents"):
		fmt.Fprint(w, `{"agents":[{"agent_id":"gaia","state":"running"}]}`)
	case strings.HasSuffix(path, "/gaia/ensure"):
		fmt.Fprintf(w, `{"agent_id":"gaia","api_version":%q}`, r.version)
	case strings.HasSuffix(path, "/query"):
		var query client.Query
		_ = json.NewDecoder(request.Body).Decode(&query)
		r.queries = append(r.queries, query)
		for _, event := range r.answer(query) {
			_, _ = w.Write(sse.Frame(event))
		}
	default:
		fmt.Fprint(w, "{}")
	}
}

func (r *rig) open(t *testing.T, options Options) (*Conversation, error) {
	t.Setenv("LEMONADE_BASE_URL", "")
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	c, err := Open(t.Context(), home.Paths{Config: filepath.Join(t.TempDir(), "config.json")}, client.New(server.URL, ""), &r.user, options)
	if err == nil {
		t.Cleanup(c.Close)
	}
	return c, err
}

func (r *rig) ask(t *testing.T, questions ...string) (c *Conversation, answer Answer, err error) {
	c, err = r.open(t, Options{})
	testkit.Check(t, err)
	for _, question := range questions {
		answer, err = c.Ask(context.Background(), question)
	}
	return c, answer, err
}

func always(events ...client.RunEvent) func(client.Query) []client.RunEvent {
	return func(client.Query) []client.RunEvent { return events }
}

var (
	ok      = client.RunEvent{Type: "final", Answer: "ok"}
	tooLong = client.RunEvent{Type: "error", Detail: "request (5023 tokens) exceeds the available context size (4096 tokens)"}
)

// holdsSix has room for six bytes of questions.
func holdsSix(query client.Query) []client.RunEvent {
	size := len(query.Query)
	for i := 0; i < len(query.Context); i += 2 {
		size += len(query.Context[i].Content)
	}
	if size > 6 {
		return []client.RunEvent{tooLong}
	}
	return []client.RunEvent{ok}
}

func TestConversation(t *testing.T) {
	t.Run("an option that the agent cannot take names the one that can", func(t *testing.T) {
		for _, options := range []Options{{System: "s"}, {Images: []string{"i"}}} {
			_, err := new(rig).open(t, options)
			testkit.ErrorContains(t, err, "gaia cannot take", "--agent assistant")
		}
	})
	t.Run("an agent gets only the fields of its version", func(t *testing.T) {
		for version, want := range map[string]string{"2.4": "false  false", "2.12": "true  false", "2.22": "true cli true"} {
			r := &rig{version: version, answer: always(ok)}
			_, _, err := r.ask(t, "q")
			testkit.Check(t, err)
			sent := r.queries[0]
			testkit.Equal(t, version, fmt.Sprintf("%v %s %v", sent.CanAnswerQuestions != nil, sent.Surface, sent.Reasoning), want)
		}
	})
	t.Run("the oldest turns make way", func(t *testing.T) {
		r := &rig{answer: holdsSix}
		c, answer, err := r.ask(t, "a", "b", "c", "d", "eee")
		testkit.Check(t, err)
		testkit.Equal(t, "the history", fmt.Sprint(answer.Dropped, c.History()[0], len(c.History())), "4 {user c} 6")
		testkit.Contains(t, r.user.notes.String(), "oldest 4 messages")
	})
	t.Run("a question that never fits costs no history", func(t *testing.T) {
		c, _, err := (&rig{answer: holdsSix}).ask(t, "a", "b", "far too long")
		testkit.ErrorContains(t, err, "context size")
		testkit.Equal(t, "messages", len(c.History()), 4)
	})
	t.Run("a run that has used a tool is not repeated", func(t *testing.T) {
		r := &rig{answer: always(ok)}
		c, _, _ := r.ask(t, "a")
		r.answer = always(client.RunEvent{Type: "tool_call", Tool: "send"}, tooLong)
		_, err := c.Ask(t.Context(), "b")
		testkit.ErrorContains(t, err, "context size")
		testkit.Equal(t, "queries", len(r.queries), 2)
	})
	t.Run("an empty answer is a failure", func(t *testing.T) {
		c, _, err := (&rig{answer: always(client.RunEvent{Type: "final", Answer: " "})}).ask(t, "q")
		testkit.ErrorContains(t, err, "gave no answer")
		testkit.Equal(t, "messages", len(c.History()), 0)
	})
	t.Run("an action that is held back leaves the answer", func(t *testing.T) {
		r := &rig{answer: always(client.RunEvent{Type: "token", Delta: "o"}, client.RunEvent{Type: "needs_confirmation"}, ok)}
		_, answer, err := r.ask(t, "q")
		testkit.Equal(t, "the outcome", fmt.Sprint(errors.Is(err, client.ErrHeldBack), answer.Text, r.user.text.String()), "trueokok")
	})
}
