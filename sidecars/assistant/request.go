package assistant

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/textfile"
)

const maxQuerySize = 32 << 20

// query is the body of POST /query, with every field of the advertised contract version.
type query struct {
	Query              string                `json:"query"`
	RunID              string                `json:"run_id"`
	Context            []modelserver.Message `json:"context"`
	Model              string                `json:"model"`
	Provider           string                `json:"provider"`
	MaxSteps           *int                  `json:"max_steps"`            // every answer is one step
	CanAnswerQuestions bool                  `json:"can_answer_questions"` // it never asks any

	// These are beyond that version.
	Reasoning bool     `json:"reasoning"`
	Images    []string `json:"images"`
	client.Style

	priority client.Priority
	asker    string
}

// invalidField is one entry of a 422, in the shape that FastAPI gives GAIA's own agents.
type invalidField struct {
	Location []string `json:"loc"`
	Message  string   `json:"msg"`
	Type     string   `json:"type"`
}

func (f *invalidField) Error() string { return f.Message }

func invalid(field, format string, args ...any) error {
	return &invalidField{Location: strings.Fields("body " + field), Message: fmt.Sprintf(format, args...), Type: "value_error"}
}

func readQuery(w http.ResponseWriter, r *http.Request) (query, error) {
	body, err := jsonbody.Read(w, r, maxQuerySize)
	if err != nil {
		return query{}, err
	}
	q, err := parseQuery(body)
	q.asker = plain.Name(r.Header.Get(client.ClientHeader))
	q.priority = client.Interactive
	if strings.EqualFold(r.Header.Get(client.PriorityHeader), string(client.Background)) {
		q.priority = client.Background
	}
	return q, err
}

func parseQuery(body []byte) (q query, err error) {
	if !jsonbody.IsObject(body) {
		return q, invalid("", "the body must be a JSON object")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&q)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return q, invalid(mismatch.Field, "%s", textfile.DescribeMismatch(mismatch))
	}
	if err != nil {
		return q, invalid("", "%s; this agent serves contract %s", strings.TrimPrefix(err.Error(), "json: "), contractVersion)
	}

	unknownRole := func(m modelserver.Message) bool {
		return !slices.Contains([]string{"user", "assistant", "system", "tool"}, m.Role)
	}
	switch {
	case strings.TrimSpace(q.Query) == "":
		return q, invalid("query", `"query" must not be empty`)
	case uuid.Validate(q.RunID) != nil:
		return q, invalid("run_id", `"run_id" must be a UUID`)
	case q.Context == nil:
		return q, invalid("context", `"context" is required, and may be []`)
	case slices.ContainsFunc(q.Context, unknownRole):
		return q, invalid("context", `each "role" must be user, assistant, system or tool`)
	case slices.ContainsFunc(q.Images, func(image string) bool { return !strings.HasPrefix(image, "data:image/") }):
		return q, invalid("images", `each image must be a data URL`) // the model server would fetch any other
	case q.Format != nil && !jsonbody.IsObject(q.Format):
		return q, invalid("format", `"format" must be a JSON schema`)
	case q.Temperature != nil && (*q.Temperature < 0 || *q.Temperature > 2):
		return q, invalid("temperature", `"temperature" must be from 0 to 2`)
	case q.MaxSteps != nil && *q.MaxSteps < 1:
		return q, invalid("max_steps", `"max_steps" must be at least 1`)
	case q.Provider != "" && q.Provider != "lemonade":
		return q, fault.New(http.StatusBadRequest, "this agent has no provider %q", q.Provider).Fix(`use "lemonade"`)
	}
	return q, nil
}
