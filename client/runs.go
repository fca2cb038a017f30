package client

import (
	"context"
	"net/http"
	"net/url"
)

// Run is a query that the daemon is relaying to an agent, or a request to the OpenAI port.
type Run struct {
	ID             string   `json:"id"`               // the daemon's own
	RunID          string   `json:"run_id,omitempty"` // the one in the query, once that has been read
	Agent          string   `json:"agent"`
	Client         string   `json:"client,omitempty"` // who is asking, if the query says
	RunningSeconds float64  `json:"running_s"`
	SilentSeconds  *float64 `json:"silent_s"` // since the agent last sent anything; null before its first event
	Bytes          int64    `json:"bytes"`    // of the reply so far

	Key     string `json:"key,omitempty"` // set for a request to the port, whose Agent is openai:KEY
	Model   string `json:"model,omitempty"`
	Waiting bool   `json:"waiting,omitempty"` // for the model slot

	Reading *Reading `json:"reading,omitempty"` // once llama-server has begun on the prompt
}

// Reading is how far the model has come with a prompt, in tokens.
type Reading struct {
	Total  int `json:"total"`
	Reused int `json:"reused"`
	Done   int `json:"done"` // with the reused ones
}

// Runs lists the runs in flight, oldest first.
type Runs struct {
	Runs []Run `json:"runs"`
}

// Runs lists the relayed runs in flight.
func (c *Client) Runs(ctx context.Context) (Runs, error) {
	return call[Runs](ctx, c, http.MethodGet, hostV1+"/runs", nil)
}

// EndRun cancels anyone's run, given its ID or its RunID, and returns it as it last was.
// Its client gets an error event, and its agent is asked to stop.
func (c *Client) EndRun(ctx context.Context, id string) (Run, error) {
	return call[Run](ctx, c, http.MethodPost, hostV1+"/runs/"+url.PathEscape(id)+"/cancel", nil)
}
