package setup

import (
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
)

// Job is what a model or a test is for.
type Job = client.Job

const imageModel = "SDXL-Turbo"

// Profile is what one of GAIA's uses needs.
type Profile struct {
	Name     string
	Models   []string
	Flagship bool // it installs GAIA's main agent

	choosesChat bool // its chat model is the user's default_model, or else the largest that suits the machine
}

// DefaultProfile is the profile of a plain `gaiad init`, and of GAIA's apps.
const DefaultProfile = "gaia"

const gemma, embedder = modelid.GemmaID, modelid.EmbedderID

// Profiles are all that there are.
var Profiles = []Profile{
	{Name: DefaultProfile, Models: []string{gemma, embedder}, choosesChat: true, Flagship: true},
	{Name: "minimal", Models: []string{gemma}},
	{Name: "chat", Models: []string{gemma, embedder}, choosesChat: true},
	{Name: "rag", Models: []string{gemma, embedder}, choosesChat: true},
	{Name: "vlm", Models: []string{gemma}},
	{Name: "email", Models: []string{gemma}},
	{Name: "sd", Models: []string{imageModel, gemma}},
	{Name: "npu", Models: []string{modelid.GemmaNPUID, embedder}, Flagship: true},
	{Name: "mcp"},
	{Name: "all", Models: []string{gemma, embedder, imageModel}, choosesChat: true},
}

// ProfileNames lists the profiles' names.
func ProfileNames() (names []string) {
	for _, profile := range Profiles {
		names = append(names, profile.Name)
	}
	return names
}

// FindProfile returns the profile of that name.
func FindProfile(name string) (Profile, error) {
	i := slices.Index(ProfileNames(), name)
	if i < 0 {
		return Profile{}, fault.Errorf("unknown profile %q", plain.Cut(name, 80)).Fix("use one of %s", strings.Join(ProfileNames(), ", "))
	}
	return Profiles[i], nil
}

// extra is a model that GAIA offers besides its chat models and the embedder.
type extra struct {
	id     string
	job    Job
	recipe string
}

var extras = []extra{
	{"Qwen3-VL-4B-Instruct-GGUF", client.JobVision, "llamacpp"},
	{"Whisper-Large-v3-Turbo", client.JobSpeech, "whispercpp"},
	{"kokoro-v1", client.JobVoice, "kokoro"},
	{imageModel, client.JobImage, "sd-cpp"},
}

func findExtra(id string) (found extra, ok bool) {
	if i := slices.IndexFunc(extras, func(e extra) bool { return modelid.Same(e.id, id) }); i >= 0 {
		return extras[i], true
	}
	return extra{}, false
}
