package observe

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestDoctorChecksTheModelAndItsBackend(t *testing.T) {
	s, server := harness.NewPatient(t)
	server.Set(script.Behaviour{Models: script.Catalog()})
	s.WantNote(s.WantHealthy(), "model", "no backend yet")
	s.Must("lemonade", "start")
	s.Cure(s.WantProblem("model", "no chat model is downloaded", "gaiad init"))
	s.Must("config", "set", "default_model", "Qwen3-0.6B-GGUF")
	testkit.Contains(t, s.Cure(s.WantProblem("model", "Qwen3-0.6B-GGUF is not downloaded")).StateOf("model"), "ok: Qwen3-0.6B-GGUF")
}

func TestDoctorTellsAMissingBackendFromAnImpossibleOne(t *testing.T) {
	s, server := harness.NewPatient(t)
	server.Set(script.Behaviour{Backends: map[string]string{"llamacpp:cpu": "unsupported"}})
	s.Must("lemonade", "start")
	s.WantProblem("model", "no llamacpp backend for this machine", "--lemonade-url")
	server.Set(script.Behaviour{})
	found := s.Cure(s.WantNote(s.WantHealthy(), "model", "llamacpp:cpu is not installed"))
	testkit.Contains(t, found.StateOf("model"), "backends: llamacpp:cpu")
}

func TestDoctorNamesALemonadeThatDoesNotStartOrAnswer(t *testing.T) {
	testkit.Slow(t)
	s, server := harness.NewPatient(t)
	server.Set(script.Behaviour{ExitAtStart: "libvulkan.so.1: cannot open shared object file"})
	s.Fails(1, []string{"lemonade", "start"})
	found := s.WantProblem("lemonade", "libvulkan.so.1")
	server.Set(script.Behaviour{})
	s.Cure(found)

	server.Hold(script.Health, script.Live)
	s.Cure(s.WantProblem("lemonade", "not answering", "`gaiad lemonade stop`"))
}

func TestDoctorChecksAnExternalServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_PYTHON=" + filepath.Join(s.Dir, "no-python"))
	server := s.ExternalLemonade("the-right-key")
	address := server.Endpoint().BaseURL
	s.Start()
	s.Setenv("LEMONADE_BASE_URL="+address, "LEMONADE_API_KEY=the-right-key")
	found := s.Cure(s.WantProblem("daemon", "without this shell's LEMONADE_BASE_URL"))
	testkit.Contains(t, found.StateOf("lemonade")+found.StateOf("model"), address, "tiny-a")

	s.Must("stop")
	s.Setenv("LEMONADE_API_KEY=another-key")
	s.WantProblem("lemonade", "wants a key", "--api-key-stdin")

	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"data": [{"id": "llama"}]}`)
	}))
	defer foreign.Close()
	s.Setenv("LEMONADE_BASE_URL=" + foreign.URL + "/v1")
	testkit.Equal(t, "the model check", s.WantHealthy().StateOf("model"), "ok: llama")
	foreign.Close()
	s.WantProblem("lemonade", "cannot reach", foreign.URL)
}
