package setup

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/hardware"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
	"gaiad/internal/settings"
	"gaiad/internal/testkit"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	testkit.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

const (
	catalog = `[{"id":"Gemma-4-E4B-it-GGUF","size":5.97,"downloaded":false,"checkpoint":"unsloth/gemma:Q4"},
		{"id":"Qwen3.6-35B-A3B-GGUF","size":23.3,"downloaded":false},{"id":"gpt-oss-120b-mxfp-GGUF","size":63.4,"downloaded":false},
		{"id":"embeddinggemma-300m-GGUF","downloaded":true},{"id":"mine","downloaded":true},{"id":"far","recipe":"cloud"}]`
	large = `"devices":{"amd_gpu":[{"integrated":true,"vram_gb":0.5,"virtual_mem_gb":60}],"amd_npu":{"available":true}}`
	card  = `"devices":{"amd_gpu":[{"vram_gb":16,"virtual_mem_gb":60}]}`
	qwen  = "Qwen3.6-35B-A3B-GGUF"
)

func surveyOf(t *testing.T, machine, config string) Survey {
	t.Helper()
	return Survey{
		Reachable: true, Machine: decode[hardware.Machine](t, `{"Physical Memory":"128 GB","model_storage":{"free_bytes":900000000000},`+machine+"}"),
		Catalog: decode[[]modelserver.Model](t, catalog), Choices: decode[settings.Choices](t, "{"+config+"}"), Health: modelserver.Health{Version: "11.8.1"},
	}
}

func TestPlan(t *testing.T) {
	usual := embedder + " " + gemma
	busy := &hardware.Host{System: "darwin", Memory: proc.SystemMemory{Total: 64e9, Available: 20e9}}
	for _, test := range []struct {
		name, profile, machine, config string
		change                         func(*Survey)
		models, says                   string
	}{
		{name: "a large pool", machine: large, models: usual + " " + qwen + " saved"},
		{name: "a Mac", machine: `"devices":{"metal":{"vram_gb":48}}`, models: usual + " " + qwen + " saved"},
		{name: "default_device plays no part", machine: large, config: `"default_device":"cpu"`, models: usual + " " + qwen + " saved"},
		{name: "a small card", machine: card, models: usual, says: "needs 26.8 GiB of memory, and the AMD GPU has 16.0 GiB"},
		{name: "system memory", machine: `"devices":{}`, models: usual, says: "without a GPU"},
		{name: "an unknown pool", machine: `"devices":{"nvidia_gpu":{}}`, models: usual, says: "unknown"},
		{name: "too small even for Gemma", machine: `"devices":{"nvidia_gpu":{"vram_gb":4}}`, models: usual, says: gemma + " needs 8.3 GiB"},
		{name: "a small disk", machine: large + `,"model_storage":{"free_bytes":10000000000}`, models: usual, says: "on disk"},
		{name: "no version", machine: large, change: func(s *Survey) { s.Health.Version = "" }, models: usual, says: "Lemonade 11.7.0 or later"},
		{name: "memory in use", machine: `"devices":{"metal":{"vram_gb":48}}`, change: func(s *Survey) { s.Machine.Host = busy }, models: usual, says: "only 20.0 GB is free"},
		{name: "a choice replaces Gemma", machine: large, config: `"default_model":"MINE"`, models: embedder + " mine"},
		{name: "a model that GAIA adds", machine: large, config: `"default_model":"ggml-gpt-oss-20b-MXFP4-GGUF"`, models: embedder + " user.ggml-gpt-oss-20b-MXFP4-GGUF"},
		{name: "a choice that does not fit", machine: card, config: `"default_model":"gpt-oss-120b-mxfp-GGUF"`, models: embedder + " gpt-oss-120b-mxfp-GGUF refused", says: "needs 70.0 GiB"},
		{name: "a choice for a newer Lemonade", machine: large, config: `"default_model":"user.Qwen3.8-Flash-Next-GGUF"`, models: embedder + " user.Qwen3.8-Flash-Next-GGUF refused", says: "2026.39.1"},
		{name: "a choice that Lemonade hides", machine: card, config: `"default_model":"gpt-oss-120b-mxfp-GGUF"`, change: func(s *Survey) { s.Catalog = s.Catalog[:2] }, models: embedder + " gpt-oss-120b-mxfp-GGUF refused", says: "does not offer"},
		{name: "a cloud model", machine: large, config: `"default_model":"far"`, models: usual},
		{name: "an unknown model", machine: large, config: `"default_model":"gone"`, models: usual, says: "does not know"},
		{name: "skipped models", machine: large, config: `"skipped_models":["` + qwen + `","embeddinggemma-300m-GGUF"]`, models: gemma},
		{name: "a profile with a fixed model", profile: "minimal", machine: large, config: `"default_model":"mine"`, models: gemma},
		{name: "an NPU", profile: "npu", machine: large, models: embedder + " gemma4-it-e4b-FLM"},
		{name: "no NPU", profile: "npu", machine: card, models: embedder + " gemma4-it-e4b-FLM refused", says: "needs an NPU"},
		{name: "too little locked memory", profile: "npu", machine: large, change: func(s *Survey) { s.LockLimit = 8 << 20 }, models: embedder + " gemma4-it-e4b-FLM refused", says: "may lock only 8.0 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := surveyOf(t, test.machine, test.config)
			if test.change != nil {
				test.change(&s)
			}
			profile, _ := FindProfile(cmp.Or(test.profile, "gaia"))
			p := s.Plan(Request{Profile: profile})
			var got []string
			for _, m := range p.Models {
				got = append(got, m.ID)
			}
			if p.NewDefault {
				got = append(got, "saved")
			}
			if p.Refusal != nil {
				got = append(got, "refused")
			}
			testkit.Equal(t, "models", strings.Join(got, " "), test.models)
			testkit.Contains(t, fmt.Sprint(p.Notes, p.Warnings, p.Refusal), test.says)
		})
	}
}

func TestDiskCheckCountsPartialDownloads(t *testing.T) {
	s := surveyOf(t, card, "")
	s.Machine.Host, s.Machine.Storage.Path, s.Machine.Storage.Free = &hardware.Host{}, t.TempDir(), new(int64(5970e6-30))
	snapshot := filepath.Join(s.Machine.Storage.Path, "models--unsloth--gemma", "snapshots", "abc")
	for name, size := range map[string]int{"done.gguf": 20, "part/half.gguf.partial": 10, "other.gguf.partial": 5} {
		testkit.WriteFile(t, filepath.Join(snapshot, name), strings.Repeat("x", size))
	}
	t.Run("without a manifest, every partial file", func(t *testing.T) {
		testkit.Equal(t, "bytes", s.Model(gemma).PartialBytes, 15)
		testkit.Equal(t, "what to drop", fmt.Sprint(s.CheckDisk([]Model{s.Model(gemma), s.Model(embedder)}).Drop), "["+gemma+"]")
	})
	t.Run("with one, the files that it names", func(t *testing.T) {
		testkit.WriteFile(t, filepath.Join(snapshot, ".download_manifest.json"), `{"files":[{"name":"done.gguf"},{"name":"part/half.gguf"},{"name":"../abc/done.gguf"}]}`)
		testkit.Equal(t, "bytes", s.Model(gemma).PartialBytes, 30)
		testkit.Equal(t, "the refusal", s.CheckDisk([]Model{s.Model(gemma)}), nil)
	})
}

func TestPlanForAServerThatIsNoLemonade(t *testing.T) {
	for name, status := range map[string]int{"unknown routes are 404": 404, "unknown routes are 200": 200} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/models" {
					_, _ = io.WriteString(w, `{"data":[{"id":"embed"},{"id":"llama3"}]}`)
					return
				}
				w.WriteHeader(status)
				_, _ = io.WriteString(w, `{"error":"x"}`)
			}))
			defer server.Close()
			s, err := TakeSurvey(t.Context(), modelserver.Endpoint{BaseURL: server.URL, External: true}, settings.Choices{})
			testkit.Check(t, err)
			testkit.Equal(t, "the plan", fmt.Sprint(s.Plan(Request{Profile: Profiles[0]}).Lines()), "[llama3 (already downloaded)]")
		})
	}
}
