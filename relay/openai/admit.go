package openai

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

const createKey = "get one with `gaiad openai key create NAME`"

func badKey(why string) error {
	return coded("invalid_api_key", fault.New(http.StatusUnauthorized, "%s", why).Fix(createKey))
}

// authenticate tries each place, since a client with a stored login may fill two. A URL's password
// serves the Ollama clients that have no field for a key.
func (h *Handler) authenticate(r *http.Request) (client.OpenAIKey, error) {
	_, password, _ := r.BasicAuth()
	why := "no API key was sent as `Authorization: Bearer KEY` or `x-api-key: KEY`"
	for _, token := range []string{secret.Bearer(r), r.Header.Get("X-Api-Key"), password} {
		if token == "" {
			continue
		}
		key, found, err := h.keys.find(token)
		if found || err != nil {
			return key, err
		}
		why = "the API key is not one of gaiad's"
	}
	return client.OpenAIKey{}, badKey(why)
}

// priorityOf lets a request lower its key's priority, and never raise it.
func priorityOf(r *http.Request, key client.OpenAIKey) (client.Priority, error) {
	switch client.Priority(strings.ToLower(r.Header.Get(client.PriorityHeader))) {
	case "", client.Interactive:
		return key.Priority, nil
	case client.Background:
		return client.Background, nil
	}
	return "", fault.New(http.StatusBadRequest, `%s must be "interactive" or "background"`, client.PriorityHeader)
}

// Problems are what keeps apps from being served: files that cannot be read, and a recent refusal that the settings could end.
func (h *Handler) Problems() []error {
	_, keysErr := h.keys.all()
	_, prefsErr := h.prefs.get()
	saved, settingsErr := h.settings.get()
	problems := []error{keysErr, prefsErr}
	h.refused.mu.Lock()
	defer h.refused.mu.Unlock()
	if last := h.refused.latest; settingsErr == nil && time.Since(h.refused.at) < refusalShownFor && !last.isListed(saved) {
		problems = append(problems, last.refusal(saved))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}
