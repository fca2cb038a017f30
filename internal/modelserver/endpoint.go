package modelserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

// maxReply bounds a reply that is read whole.
const maxReply = 16 << 20

// Endpoint is a model server's address and key.
type Endpoint struct {
	BaseURL  string // with the API prefix, as in http://127.0.0.1:13305/api/v1
	Key      string
	External bool
}

// ErrUnreachable means that the server gave no reply at all.
var ErrUnreachable = errors.New("cannot reach the model server")

// Error is the server's own refusal, as a status or inside a 200 stream.
type Error struct {
	Status  int    // 0 for an error in a stream that named none
	Type    string // as in model_not_loaded
	Message string
}

func (e *Error) Error() string { return e.Message }

// Open sends body as JSON, unless it is nil, to a path below the base URL. The caller closes the reply.
func (e Endpoint) Open(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, e.BaseURL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.Key != "" {
		request.Header.Set("Authorization", "Bearer "+e.Key)
	}
	response, err := loopback.Client.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, e.BaseURL, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	raw, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	refusal := cmp.Or(e.ErrorIn(raw), &Error{Message: "the model server answered " + response.Status})
	refusal.Status = response.StatusCode
	return nil, refusal
}

// Call is Open for a JSON reply, which it decodes into reply unless that is nil.
func (e Endpoint) Call(ctx context.Context, method, path string, body, reply any) error {
	response, err := e.Open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err == nil && reply != nil {
		err = json.Unmarshal(raw, reply)
	}
	if err != nil {
		return fmt.Errorf("cannot read the reply of %s%s: %w", e.BaseURL, path, err)
	}
	return nil
}

// Within is Call without a body, and with a time limit.
func (e Endpoint) Within(ctx context.Context, limit time.Duration, method, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return e.Call(ctx, method, path, nil, reply)
}

// ErrorIn returns the error that a reply or an event holds, in any of Lemonade's shapes, or nil.
func (e Endpoint) ErrorIn(body []byte) *Error {
	var envelope struct {
		Error json.RawMessage `json:"error"`
	}
	_ = json.Unmarshal(body, &envelope) // what is not JSON holds no error
	if len(envelope.Error) == 0 || string(envelope.Error) == "null" {
		return nil
	}
	var found struct {
		Message string `json:"message"`
		Type    string `json:"type"`
		Status  int    `json:"status_code"`
	}
	if json.Unmarshal(envelope.Error, &found.Message) != nil {
		_ = json.Unmarshal(envelope.Error, &found) // keep whichever fields fit
	}
	message := secret.Hide(cmp.Or(found.Message, string(envelope.Error)), e.Key)
	return &Error{Status: found.Status, Type: found.Type, Message: plain.Cut(message, 2000)}
}

// RefusalStatus is the status with which a server refused, or 0 for any other outcome.
func RefusalStatus(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}
