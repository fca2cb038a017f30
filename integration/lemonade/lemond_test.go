package lemonade

import (
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestStandinLemondSwapsModelsThroughOneSlot(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.ExternalLemonade("key")
	harness.Send(t, harness.NewRequest(t, "GET", server.Endpoint().BaseURL+"/health", "wrong", "")).Want(401)
	first := s.Process(server.Load("tiny-a"))
	server.Call("POST", "/chat/completions", `{"model":"tiny-b","messages":[],"stream":true}`).Want(200, `" from"`, "[DONE]")
	testkit.Equal(t, "evictions", server.Count(script.Evicted), 1)
	testkit.Equal(t, "the evicted model's process lives", first.Alive(), false)
	server.Call("POST", "/pull", `{"model_name":"user.e","checkpoint":"a/b:Q8_0","recipe":"llamacpp","embedding":true,"stream":true}`).
		Want(200, "event: progress", "event: complete")
	server.Call("POST", "/embeddings", `{"model":"user.e","input":"hi"}`).Want(200, `"embedding":[`)
	testkit.Equal(t, "loaded models", len(server.Loaded()), 2)
}
