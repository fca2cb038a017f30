package setup

import (
	"fmt"
	"slices"
	"strings"

	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

// job is what a model is for, in the words of the test event.
type job string

const (
	jobChat      job = "chat"
	jobEmbedding job = "embedding"
	jobImage     job = "image_creation"
)

// model is one that a profile needs.
type model struct {
	id         string
	job        job
	recipe     string
	checkpoint string // set for a model that Lemonade's catalogue lacks
	bytes      int64  // 0 if unknown
	downloaded bool
}

var (
	gemma    = model{id: modelserver.DefaultModel, job: jobChat, recipe: "llamacpp"}
	gemmaNPU = model{id: "gemma4-it-e4b-FLM", job: jobChat, recipe: "flm"}
	qwen     = model{id: "Qwen3.6-35B-A3B-GGUF", job: jobChat, recipe: "llamacpp"}
	sdxl     = model{id: "SDXL-Turbo", job: jobImage, recipe: "sd-cpp"}
	embedder = model{
		id: "user.embeddinggemma-300m-GGUF", job: jobEmbedding, recipe: "llamacpp",
		checkpoint: "ggml-org/embeddinggemma-300M-GGUF:Q8_0", bytes: 334e6,
	}
)

// qwenMemoryGB is the graphics memory from which a machine also gets the larger chat model.
const qwenMemoryGB = 27

// profile is what one of GAIA's uses needs.
type profile struct {
	name   string
	models []model
	grows  bool // it adds the user's default_model, or else the larger chat model where that fits

	flagship bool // it installs GAIA's main agent
}

// DefaultProfile is the profile of a plain `gaiad init`.
const DefaultProfile = "gaia"

var profiles = []profile{
	{name: DefaultProfile, models: []model{gemma, embedder}, grows: true, flagship: true},
	{name: "minimal", models: []model{gemma}},
	{name: "chat", models: []model{gemma, embedder}, grows: true},
	{name: "rag", models: []model{gemma, embedder}, grows: true},
	{name: "vlm", models: []model{gemma}},
	{name: "email", models: []model{gemma}},
	{name: "sd", models: []model{sdxl, gemma}},
	{name: "npu", models: []model{gemmaNPU, embedder}, flagship: true},
	{name: "mcp"},
	{name: "all", models: []model{gemma, embedder, sdxl}, grows: true},
}

// Profiles lists the profiles' names.
func Profiles() (names []string) {
	for _, profile := range profiles {
		names = append(names, profile.name)
	}
	return names
}

func findProfile(name string) (profile, error) {
	i := slices.Index(Profiles(), name)
	if i < 0 {
		return profile{}, fmt.Errorf("unknown profile %q; use one of %s", plain.Cut(name, 80), strings.Join(Profiles(), ", "))
	}
	return profiles[i], nil
}
