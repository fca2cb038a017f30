package models

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
)

func TestARealLlamaServerGivenHostAndPort(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	address := runLlamaServer(s, writeModel(s, "tiny", gguf.Model{Reply: realReply}))
	s.WorksWith(strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/v1"), strings.Join(realReply, ""))
}

// lenientServer answers unknown routes as LM Studio does, and lists a model that cannot chat first.
func lenientServer(w http.ResponseWriter, r *http.Request) {
	var request struct{ Model string }
	_ = json.NewDecoder(r.Body).Decode(&request)
	switch {
	case r.URL.Path == "/v1/models":
		fmt.Fprint(w, `{"data":[{"id":"whisper-1"},{"id":"vectors"},{"id":"talker"}]}`)
	case r.URL.Path != "/v1/chat/completions":
		fmt.Fprint(w, `{"error":"Unexpected endpoint or method."}`)
	case request.Model != "talker":
		http.Error(w, `{"error":"not a chat model"}`, http.StatusBadRequest)
	default:
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`+"\n\n")
	}
}

func TestAServerIsRecognizedByWhatItServes(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(lenientServer))
	defer server.Close()
	for _, path := range []string{"", "/v1/chat/completions"} {
		t.Run("given with the path "+path, func(t *testing.T) { harness.NewScratch(t).WorksWith(server.URL+path, "Hi") })
	}
}
