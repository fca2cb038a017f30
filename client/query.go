package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"

	"github.com/google/uuid"

	"gaiad/internal/plain"
	"gaiad/internal/sse"
)

// PriorityHeader on a request lowers its claim on the model slot, if its value is Background.
const PriorityHeader = "X-GAIA-Priority"

// ClientHeader on a query says who is asking. It is shown with the run, and in the built-in agent's turn in the model slot.
const ClientHeader = "X-GAIA-Client"

// Query is one turn for an agent. An agent refuses fields that are newer than its contract version.
type Query struct {
	Query   string    `json:"query"`
	RunID   string    `json:"run_id"`  // a UUID; Query makes one if it is empty
	Context []Message `json:"context"` // the conversation so far
	Model   string    `json:"model,omitempty"`

	CanAnswerQuestions *bool  `json:"can_answer_questions,omitempty"` // from 2.6
	SessionID          string `json:"session_id,omitempty"`           // from 2.12
	Memory             string `json:"memory,omitempty"`               // from 2.18; off keeps nothing of the turn
	Surface            string `json:"surface,omitempty"`              // from 2.20
	Reasoning          bool   `json:"reasoning,omitempty"`            // from 2.22, and the built-in agent
	WorkingDirectory   string `json:"working_directory,omitempty"`    // from 2.24

	Images []string `json:"images,omitempty"` // data URLs, for the built-in agent only
	Style

	Priority Priority `json:"-"` // sent as PriorityHeader
	Client   string   `json:"-"` // sent as ClientHeader
}

// Style is how the built-in agent's model is to answer. No other agent takes it.
type Style struct {
	Format      json.RawMessage `json:"format,omitempty"` // a JSON schema; {} asks for any object
	Think       *bool           `json:"think,omitempty"`  // whether a model that can reason does
	Temperature *float64        `json:"temperature,omitempty"`
}

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// RunEvent is an event of an agent's answer. Type says which other fields are set.
type RunEvent struct {
	Type string `json:"type"`

	Message string `json:"message"` // status
	Phase   string `json:"phase"`
	Delta   string `json:"delta"`  // token, reasoning
	Answer  string `json:"answer"` // final
	Detail  string `json:"detail"` // error

	Usage        RunUsage `json:"usage,omitzero"`          // final
	Model        string   `json:"model,omitempty"`         // final, from the built-in agent
	FinishReason string   `json:"finish_reason,omitempty"` // likewise; length if the answer was cut
	Kind         string   `json:"kind,omitempty"`          // error; context_overflow if a shorter conversation may work

	Tool string          `json:"tool"` // tool_call, tool_result
	Data json.RawMessage `json:"data"`

	Action    string `json:"action"` // needs_confirmation
	Summary   string `json:"summary"`
	ConfirmID string `json:"confirm_id"`

	RequestID     string   `json:"request_id"` // needs_input
	Question      string   `json:"question"`
	Options       []Choice `json:"options"`
	AllowFreeText bool     `json:"allow_free_text"`
	Sensitive     bool     `json:"sensitive"`
}

// RunUsage is what a run cost, as far as its agent says.
type RunUsage struct {
	Steps             int     `json:"steps,omitempty"`
	ElapsedSeconds    float64 `json:"elapsed,omitempty"`
	PromptTokens      int     `json:"prompt_tokens,omitempty"`
	ReusedTokens      int     `json:"reused_tokens,omitempty"` // of the prompt, which the model had read before
	Tokens            int     `json:"tokens,omitempty"`
	FirstTokenSeconds float64 `json:"ttft,omitempty"`
	TokensPerSecond   float64 `json:"tok_per_s,omitempty"`
}

// Choice is an answer that an agent offers to its own question.
type Choice struct {
	Value       string `json:"value"`
	Label       string `json:"label"`
	Description string `json:"description"`
}

// Query asks a running agent, and yields its events up to the final or error one.
// Leaving the loop, or ending ctx, cancels the run.
func (c *Client) Query(ctx context.Context, agent string, query Query) iter.Seq2[RunEvent, error] {
	return func(yield func(RunEvent, error) bool) {
		response, err := c.openQuery(ctx, agent, query)
		if err != nil {
			yield(RunEvent{}, err)
			return
		}
		defer response.Body.Close()
		cut := errors.New("the stream ended")
		for frame, err := range sse.Read(response.Body) {
			if err != nil {
				cut = err
				break
			}
			var event RunEvent
			_ = json.Unmarshal(frame.Data, &event) // agents add types and fields; keep those that fit
			if event.Type != "" && (!yield(event, nil) || event.Type == "final" || event.Type == "error") {
				return
			}
		}
		yield(RunEvent{}, fmt.Errorf("the answer was cut off: %w", cut))
	}
}

func (c *Client) openQuery(ctx context.Context, agent string, query Query) (*http.Response, error) {
	if query.RunID == "" {
		query.RunID = uuid.NewString()
	}
	if query.Context == nil {
		query.Context = []Message{}
	}
	header := http.Header{}
	if query.Priority != "" {
		header.Set(PriorityHeader, string(query.Priority))
	}
	if query.Client != "" {
		header.Set(ClientHeader, plain.Line(query.Client))
	}
	return c.open(ctx, http.MethodPost, relayPath(agent)+"/query", query, header)
}

// Decide allows or denies the action of a needs_confirmation event.
func (c *Client) Decide(ctx context.Context, agent, runID, confirmID string, allow bool) error {
	body := struct {
		Decision  string `json:"decision"`
		ConfirmID string `json:"confirm_id,omitempty"`
	}{"deny", confirmID}
	if allow {
		body.Decision = "allow"
	}
	_, err := call[struct{}](ctx, c, http.MethodPost, runPath(agent, runID)+"/tool_decision", body)
	return err
}

// Respond answers the question of a needs_input event.
func (c *Client) Respond(ctx context.Context, agent, runID, requestID, value string) (err error) {
	for _, field := range []string{"value", "response"} { // older flagships know only the second
		body := map[string]string{"request_id": requestID, field: value}
		_, err = call[struct{}](ctx, c, http.MethodPost, runPath(agent, runID)+"/respond", body)
		if StatusOf(err) != http.StatusUnprocessableEntity {
			break
		}
	}
	return err
}

func relayPath(agent string) string { return "/v1/" + url.PathEscape(agent) }

func runPath(agent, runID string) string { return relayPath(agent) + "/query/" + url.PathEscape(runID) }
