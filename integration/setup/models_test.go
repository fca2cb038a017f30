package setup

import (
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestContextSizeIsTheSameWhoeverLoads(t *testing.T) {
	t.Parallel()
	machine := largeMachine()
	machine.Models = append(machine.Models, script.Model{ID: "other", Labels: []string{"chat"}, Downloaded: true})
	s, server := harness.RunningLemonade(t, machine)
	s.Must("init", "-p", "chat")
	onDemand := func(model, size string) {
		t.Helper()
		s.EnsureLemonade().Want(200)
		server.Call("POST", "/chat/completions", `{"model":"`+model+`","messages":[{"role":"user","content":"hi"}]}`).Want(200)
		server.Call("GET", "/health", "").Want(200, `"--ctx-size","`+size+`"`,
			`"--parallel","8","--kv-unified","--cache-ram","0","--slot-prompt-similarity","0.5"`)
	}
	everyWay := func(size string) {
		t.Helper()
		onDemand(qwen, size)
		onDemand("other", "65536") // a swap
		onDemand(qwen, size)
		s.Must("lemonade", "stop") // as the idle rule does
		onDemand(qwen, size)
		s.Must("stop")
		s.Must("models", "load", qwen)
		onDemand(qwen, size)
	}
	everyWay("180224")
	s.Must("models", "load", qwen, "--ctx-size", "8192")
	everyWay("8192")
}

func TestContextSizeIsNeverSavedOnAnExternalServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	external := s.ExternalLemonade("")
	s.Must("init", "--minimal", "--lemonade-url", external.Endpoint().BaseURL)
	s.Must("models", "load", gemma, "--ctx-size", "8192")
	external.Call("GET", "/models/"+gemma, "").Want(200).WantFields("recipe_options", "{}")
}

func TestPullOfACheckpoint(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	pull := func(args ...string) []string { return append([]string{"models", "pull"}, args...) }
	t.Run("a mistake is tried once, and can be corrected", func(t *testing.T) {
		failed := s.Fails(1, pull("v", "--checkpoint", "example/a:"+script.MissingVariant), "No .gguf files found for variant Q9.")
		testkit.Equal(t, "Lemonade's page of usage is shown", strings.Contains(failed.Stderr, "scheme"), false)
		testkit.Equal(t, "tries", server.Count("POST /pull"), 1)
		testkit.Equal(t, "the correction", s.Must(pull("v", "--checkpoint", "example/a:Q4_0")...), "Downloaded v\n")
	})
	t.Run("a name in use is refused", func(t *testing.T) {
		s.Fails(1, pull("v", "--checkpoint", "example/b:Q4_0"), "belongs to example/a:Q4_0", "gaiad models rm v")
		s.Fails(1, pull(gemma, "--checkpoint", "example/b:Q4_0"), "choose another name")
		testkit.Equal(t, "the same again", s.Must(pull("v", "--checkpoint", "example/a:Q4_0")...), "v is downloaded already\n")
	})
	t.Run("a checkpoint needs no flag", func(t *testing.T) {
		testkit.Equal(t, "the result", s.Must(pull("example/c-GGUF:Q8_0")...), "Downloaded c-GGUF-Q8_0\n")
		server.Call("GET", "/models/c-GGUF-Q8_0", "").Want(200, `"checkpoint":"example/c-GGUF:Q8_0"`, `"ctx_size":65536`)
	})
}
