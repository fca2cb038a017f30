// Package jsonbody reads a request's JSON body within limits, and words what is wrong with it.
package jsonbody

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/textfile"
)

// The limits on a body. MaxSize suits control requests; routes that carry content name their own.
const (
	MaxSize  = 1 << 20
	maxDepth = 64
	maxTime  = 30 * time.Second
)

// Read returns the whole body, which also lets net/http notice when the caller hangs up.
func Read(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(maxTime))
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fault.New(http.StatusRequestTimeout, "the request body did not arrive within %s", maxTime)
	case err != nil:
		return nil, fault.New(http.StatusBadRequest, "cannot read the request body: %w", err)
	case int64(len(body)) > limit:
		return nil, tooLarge(limit)
	}
	_ = connection.SetReadDeadline(time.Time{})
	if depth(body) > maxDepth {
		return nil, fault.New(http.StatusUnprocessableEntity, "the request body nests more than %d levels deep", maxDepth).
			Fix("send flatter JSON")
	}
	return body, nil
}

// Parse decodes a body that Read returned. An empty one counts as {}.
func Parse[T any](body []byte) (T, error) {
	var value T
	if len(bytes.TrimSpace(body)) == 0 {
		return value, nil
	}
	err := json.Unmarshal(body, &value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = errors.New(textfile.DescribeMismatch(mismatch))
	}
	if err != nil {
		return value, fault.New(http.StatusUnprocessableEntity, "the request body is not valid: %w", err)
	}
	return value, nil
}

// IsObject reports whether body is one JSON object. Some of GAIA's routes take anything else as {}.
func IsObject(body []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) && json.Valid(body)
}

func tooLarge(limit int64) error {
	return fault.New(http.StatusRequestEntityTooLarge, "the request body is over the limit of %d KiB", limit>>10).
		Fix("send less")
}

func depth(body []byte) (deepest int) {
	level, inString := 0, false
	for i := 0; i < len(body); i++ {
		switch char := body[i]; {
		case inString && char == '\\':
			i++
		case char == '"':
			inString = !inString
		case !inString && (char == '{' || char == '['):
			level++
			deepest = max(deepest, level)
		case !inString && (char == '}' || char == ']'):
			level--
		}
	}
	return deepest
}
