package main

import (
	"cmp"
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

const flagshipModel = "Gemma-4-E4B-it-GGUF"

// ensureContext loads a model unless one is loaded with enough context. The flagship does so when it
// is built for a query, with 32,768 tokens, and again before it calls the model, with 65,536.
func ensureContext(tokens int) {
	var health struct {
		Loaded []struct {
			Type    string
			Options struct {
				Size int `json:"ctx_size"`
			} `json:"recipe_options"`
		} `json:"all_models_loaded"`
	}
	key := os.Getenv("LEMONADE_API_KEY")
	response, err := callModel("GET", "/health", key, "")
	if err != nil {
		return
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&health)
	for _, model := range health.Loaded {
		if model.Type == "llm" && model.Options.Size >= tokens {
			return
		}
	}
	if loaded, err := callModel("POST", "/load", key, fmt.Sprintf(`{"model_name": %q, "ctx_size": %d}`, flagshipModel, tokens)); err == nil {
		loaded.Body.Close()
	}
}

// askModel reports a failure as its final answer, as those agents do. Before that answer, the flagship
// has the model extract memories from a question of 20 words or more, in a call that offers no tools.
func (r *run) askModel() {
	ensureContext(32768)
	ensureContext(65536)
	answer := chat(r.Query, `, "tools": [{"type": "function", "function": {"name": "remember"}}]`)
	if len(strings.Fields(r.Query)) >= 20 {
		chat("What is worth remembering?", "")
	}
	r.final(cmp.Or(answer, "Sorry, I couldn't reach the local LLM"))
}

func chat(question, moreFields string) string {
	var answer struct {
		Choices []struct{ Message struct{ Content string } }
	}
	response, err := callModel("POST", "/chat/completions", os.Getenv("LEMONADE_API_KEY"),
		fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": %s}]%s}`, flagshipModel, quote(question), moreFields))
	if err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(&answer)
	}
	if len(answer.Choices) == 0 {
		return ""
	}
	return answer.Choices[0].Message.Content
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
