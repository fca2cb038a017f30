package setup

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/testkit"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestTheBackendSuitsTheMachine(t *testing.T) {
	for _, test := range []struct {
		gpu                       bool
		own, device, states, want string
	}{
		{false, "", "gpu", "cpu=installable vulkan=installable", "llamacpp:cpu"},
		{false, "vulkan", "gpu", "cpu=installable vulkan=installable", "llamacpp:vulkan"},
		{false, "", "gpu", "cpu=installable metal=installable", "llamacpp:metal"},
		{true, "cpu", "gpu", "cpu=installable vulkan=installable rocm=installable", "llamacpp:vulkan"},
		{true, "cuda", "gpu", "cpu=installable vulkan=installable cuda=installable", "llamacpp:cuda"},
		{true, "vulkan", "cpu", "cpu=installable vulkan=installable", "llamacpp:cpu"},
		{true, "", "gpu", "cpu=installable vulkan=unsupported", "llamacpp:cpu"},
		{true, "", "gpu", "vulkan=update_required", "llamacpp:vulkan"},
		{true, "", "gpu", "rocm=update_available vulkan=installable", ""},
	} {
		backends := map[string]backend{}
		for pair := range strings.FieldsSeq(test.states) {
			name, state, _ := strings.Cut(pair, "=")
			backends[name] = backend{State: state}
		}
		m := machine{Recipes: map[string]recipe{"llamacpp": {test.own, backends}}}
		m.Devices.AMD = []gpu{{Available: test.gpu}}
		got, err := m.backendFor("llamacpp", test.device)
		testkit.Check(t, err)
		testkit.Equal(t, fmt.Sprint(test), got, test.want)
	}
}

func TestPlans(t *testing.T) {
	const (
		catalogue = `[{"id":"Gemma-4-E4B-it-GGUF","size":6,"downloaded":false},{"id":"Qwen3.6-35B-A3B-GGUF","size":22,"downloaded":false},
			{"id":"embeddinggemma-300m-GGUF","downloaded":true},{"id":"mine","downloaded":true},{"id":"far","recipe":"cloud"}]`
		large = `"devices":{"amd_gpu":[{"available":true,"integrated":true,"vram_gb":0.5,"virtual_mem_gb":60}]}`
		card  = `"devices":{"amd_gpu":[{"available":true,"vram_gb":16,"virtual_mem_gb":60}]}`
		usual = "user.embeddinggemma-300m-GGUF Gemma-4-E4B-it-GGUF"
	)
	for _, test := range []struct{ profile, machine, config, want string }{
		{"gaia", card, "", usual},
		{"gaia", large, "", usual + " Qwen3.6-35B-A3B-GGUF saves Qwen3.6-35B-A3B-GGUF"},
		{"gaia", large + `,"model_storage":{"free_bytes":10000000000}`, "", usual + " warns"},
		{"gaia", large, `,"default_model":"mine"`, usual + " mine"},
		{"gaia", large, `,"default_model":"Gemma-4-E4B-it-GGUF"`, usual},
		{"gaia", large, `,"default_model":"far"`, usual},
		{"gaia", large, `,"default_model":"gone"`, usual + " warns"},
		{"gaia", large, `,"skipped_models":["Qwen3.6-35B-A3B-GGUF","embeddinggemma-300m-GGUF"]`, "Gemma-4-E4B-it-GGUF"},
		{"minimal", large, `,"default_model":"mine"`, "Gemma-4-E4B-it-GGUF"},
	} {
		s := survey{
			machine: decode[machine](t, "{"+test.machine+"}"), catalogue: decode[[]modelserver.Model](t, catalogue),
			choices: decode[settings.Choices](t, `{"default_device":"gpu"`+test.config+"}"),
		}
		profile, _ := findProfile(test.profile)
		p, err := s.plan(profile, "")
		testkit.Check(t, err)
		var got []string
		for _, m := range p.models {
			got = append(got, m.id)
		}
		if p.newDefault != "" {
			got = append(got, "saves", p.newDefault)
		}
		if len(p.warnings) > 0 {
			got = append(got, "warns")
		}
		testkit.Equal(t, fmt.Sprint(test.profile, test.machine, test.config), strings.Join(got, " "), test.want)
	}
}

// answering is a server with a fixed body for each path.
func answering(t *testing.T, bodies map[string]string) modelserver.Endpoint {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bodies[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, bodies[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	return modelserver.Endpoint{BaseURL: server.URL, External: true}
}

func TestAServerThatIsNoLemonadeKeepsItsOwnModels(t *testing.T) {
	s, err := takeSurvey(t.Context(), answering(t, map[string]string{"/models": `{"data":[{"id":"embed"},{"id":"llama3"}]}`}), settings.Choices{})
	testkit.Check(t, err)
	p, err := s.plan(profiles[0], "")
	testkit.Check(t, err)
	testkit.Equal(t, "the model", p.models[0], model{id: "llama3", job: jobChat, downloaded: true})
	testkit.Equal(t, "models", len(p.models), 1)
}

func TestAnEmptyAnswerProvesNothing(t *testing.T) {
	server := answering(t, map[string]string{"/images/generations": `{"data":[{"b64_json":"iVBORw0K"}]}`, "/embeddings": `{"data":[{"embedding":[]}]}`})
	testkit.Check(t, infer(t.Context(), home.Paths{}, server, sdxl))
	testkit.ErrorContains(t, infer(t.Context(), home.Paths{}, server, embedder), "empty")
}
