package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"gaiad/internal/fault"
)

// Stage is what a Progress tells.
type Stage string

// The stages. A route's last line is Done or Failed.
const (
	Starting      Stage = "starting" // the model server
	Queued        Stage = "queued"
	Granted       Stage = "granted"
	ReadingPrompt Stage = "reading"
	Began         Stage = "began" // a download
	Downloading   Stage = "downloading"
	Retrying      Stage = "retrying"
	Done          Stage = "done"
	Failed        Stage = "error"
)

// Progress is a line of the reply of a route that can take minutes.
type Progress struct {
	Stage      Stage        `json:"event"`
	Model      string       `json:"model,omitempty"`
	Queue      *QueueUpdate `json:"queue,omitempty"`
	Reading    *Reading     `json:"reading,omitempty"`
	DoneBytes  int64        `json:"done_bytes,omitempty"`
	TotalBytes int64        `json:"total_bytes,omitempty"` // absent if unknown
	Until      float64      `json:"until,omitempty"`       // the end of the retries, in Unix seconds
	Fetched    bool         `json:"fetched,omitempty"`     // a pull had something to download

	// These describe a failure, or the cause of a retry.
	Detail string `json:"detail,omitempty"`
	Status int    `json:"status,omitempty"`
	Kind   string `json:"kind,omitempty"`
}

// follow posts a request, passes each line of its reply to watch, and returns the last.
func (c *Client) follow(ctx context.Context, path string, body any, watch func(Progress)) (Progress, error) {
	response, err := c.open(ctx, http.MethodPost, hostV1+path, body, nil)
	if err != nil {
		return Progress{}, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line Progress
		if err := lines.Decode(&line); err != nil {
			return line, cmp.Or[error](context.Cause(ctx),
				fault.Errorf("gaiad stopped before it had finished: %w", err).Fix("run the command again"))
		}
		switch line.Stage {
		case Done:
			return line, nil
		case Failed:
			return line, &Error{Status: line.Status, Detail: line.Detail, Kind: line.Kind}
		}
		watch(line)
	}
}

// KindOf is an error's machine-readable kind, whether or not it has crossed the API.
func KindOf(err error) string {
	if err == nil {
		return ""
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	}
	return fault.Explain(err).Kind
}
