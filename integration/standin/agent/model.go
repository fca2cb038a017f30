package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
)

// callModel is how GAIA 0.23's agents reach the model: by two variables, read once.
func callModel(method, route, key, body string) (*http.Response, error) {
	request, err := http.NewRequest(method, os.Getenv("LEMONADE_BASE_URL")+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	return http.DefaultClient.Do(request)
}

// askModel reports a failure as its final answer, as those agents can.
func (r *run) askModel() {
	var answer struct {
		Choices []struct{ Message struct{ Content string } }
	}
	response, err := callModel("POST", "/chat/completions", os.Getenv("LEMONADE_API_KEY"),
		fmt.Sprintf(`{"model": "Gemma-4-E4B-it-GGUF", "messages": [{"role": "user", "content": %s}]}`, quote(r.Query)))
	if err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&answer)
	}
	if len(answer.Choices) == 0 {
		r.final("Couldn't reach the local LLM")
		return
	}
	r.final(answer.Choices[0].Message.Content)
}

// readiness sends no key for an agent that uses the variables, as the flagship 0.1.1 does not.
func (a *agent) readiness(w http.ResponseWriter, _ *http.Request) {
	hint := a.NotReady
	if a.UsesVariables {
		response, err := callModel("GET", "/models", "", "")
		if err != nil || response.StatusCode != http.StatusOK {
			hint = "Lemonade is not reachable"
		}
	}
	if hint != "" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintf(w, `{"ready": %t, "hint": %s, "lemonade": {"reachable": %[1]t}, "model": {"present": %[1]t}}`, hint == "", quote(hint))
}
