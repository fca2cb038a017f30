package modelserver

import (
	"errors"
	"net/http"
	"strings"
)

// SwappedOut is the type of Lemonade's refusal when a program outside the queue has swapped the model out. It comes before any token.
const SwappedOut = "model_not_loaded"

// IsTransient reports a failure that a second try may not meet: the server has gone, has come back with a new key, or has
// swapped the model out.
func IsTransient(err error) bool {
	refusal, refused := errors.AsType[*Error](err)
	if !refused {
		return errors.Is(err, ErrUnreachable)
	}
	return refusal.Status == http.StatusUnauthorized || refusal.IsSwappedOut()
}

// IsSwappedOut also goes by the words, which are all that some of Lemonade's routes keep of an error.
func (e *Error) IsSwappedOut() bool {
	return e.Type == SwappedOut || strings.HasPrefix(e.Message, "No model loaded: ")
}
