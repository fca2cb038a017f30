package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func (s *scratch) wantNote(found diagnosis, check string, parts ...string) finding {
	s.t.Helper()
	i := slices.IndexFunc(found.Notes, func(note finding) bool { return note.Check == check })
	if i < 0 {
		s.t.Fatalf("no note of the %s check in %+v", check, found.Notes)
	}
	testkit.Contains(s.t, found.Notes[i].Cause+"\n"+found.Notes[i].Fix, parts...)
	return found.Notes[i]
}

func TestDoctorChecksTheModelAndItsBackend(t *testing.T) {
	s, server := newPatient(t)
	server.set(script.Behaviour{Models: script.Catalogue()})
	s.wantNote(s.wantHealthy(), "model", "no backend yet")
	s.must("lemonade", "start")
	s.cure(s.wantProblem("model", "no chat model is downloaded", "gaiad init"))
	s.must("config", "set", "default_model", "Qwen3-0.6B-GGUF")
	testkit.Contains(t, s.cure(s.wantProblem("model", "Qwen3-0.6B-GGUF is not downloaded")).stateOf("model"), "ok: Qwen3-0.6B-GGUF")
}

func TestDoctorTellsAMissingBackendFromAnImpossibleOne(t *testing.T) {
	s, server := newPatient(t)
	server.set(script.Behaviour{Backends: map[string]string{"llamacpp:cpu": "unsupported"}})
	s.must("lemonade", "start")
	s.wantProblem("model", "no llamacpp backend for this machine", "--lemonade-url")
	server.set(script.Behaviour{})
	found := s.cure(s.wantNote(s.wantHealthy(), "model", "llamacpp:cpu is not installed"))
	testkit.Contains(t, found.stateOf("model"), "backends: llamacpp:cpu")
}

func TestDoctorNamesALemonadeThatDoesNotStartOrAnswer(t *testing.T) {
	s, server := newPatient(t)
	server.set(script.Behaviour{ExitAtStart: "libvulkan.so.1: cannot open shared object file"})
	s.fails(1, []string{"lemonade", "start"})
	found := s.wantProblem("lemonade", "libvulkan.so.1")
	server.set(script.Behaviour{})
	s.cure(found)

	server.hold(script.Health, script.Live)
	s.cure(s.wantProblem("lemonade", "not answering", "`gaiad lemonade stop`"))
}

func TestDoctorChecksAnExternalServer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("GAIA_PYTHON=" + filepath.Join(s.dir, "no-python"))
	server := s.externalLemonade("the-right-key")
	address := server.endpoint().BaseURL
	s.start()
	s.setenv("LEMONADE_BASE_URL="+address, "LEMONADE_API_KEY=the-right-key")
	found := s.cure(s.wantProblem("daemon", "without this shell's LEMONADE_BASE_URL"))
	testkit.Contains(t, found.stateOf("lemonade")+found.stateOf("model"), address, "tiny-a")

	s.must("stop")
	s.setenv("LEMONADE_API_KEY=another-key")
	s.wantProblem("lemonade", "wants a key", "--api-key-stdin")

	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/models" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"data": [{"id": "llama"}]}`)
	}))
	defer foreign.Close()
	s.setenv("LEMONADE_BASE_URL=" + foreign.URL + "/v1")
	testkit.Equal(t, "the model check", s.wantHealthy().stateOf("model"), "ok: llama")
	foreign.Close()
	s.wantProblem("lemonade", "cannot reach", foreign.URL)
}
