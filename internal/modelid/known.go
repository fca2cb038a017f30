package modelid

import (
	"slices"
	"strings"
)

// UsualWindow is the context, in tokens, that GAIA gives a chat model.
const UsualWindow = 65536

// Model is what GAIA knows of a model.
type Model struct {
	ID            string
	SizeGB        float64
	BytesPerToken float64 // of its cache
	SeatBytes     float64 // of the window or the summary that each seat keeps, whatever its length
	ExtraSeats    int     // beyond GAIA's two, which its figures include
	MaxWindow     int     // 0 for a model that GAIA does not know
	MinLemonade   string
	Vision        bool
	Reasoning     bool

	// A model with a Checkpoint is not in Lemonade's catalog until its first pull.
	Checkpoint string
	Projector  string
}

// The models that GAIA's profiles name.
const (
	GemmaID    = "Gemma-4-E4B-it-GGUF"
	GemmaNPUID = "gemma4-it-e4b-FLM"
	EmbedderID = "user.embeddinggemma-300m-GGUF"
)

// The models that GAIA knows.
var (
	Gemma = Model{ID: GemmaID, SizeGB: 5.97, BytesPerToken: 16384, SeatBytes: 21e6, MaxWindow: 65536, Vision: true}
	Qwen  = Model{
		ID: "Qwen3.6-35B-A3B-GGUF", SizeGB: 23.3, BytesPerToken: 20480, SeatBytes: 66e6, MaxWindow: 262144, Vision: true, MinLemonade: "11.7.0",
	}
	GemmaNPU   = Model{ID: GemmaNPUID, SizeGB: 9.1, MaxWindow: 65536}
	Embedder   = Model{ID: EmbedderID, SizeGB: 0.33, MaxWindow: 2048, Checkpoint: "ggml-org/embeddinggemma-300M-GGUF:Q8_0"}
	ChatModels = []Model{
		Qwen, Gemma,
		{
			ID: "user.ggml-gpt-oss-20b-MXFP4-GGUF", SizeGB: 12.1, BytesPerToken: 24576, MaxWindow: 131072, Reasoning: true,
			Checkpoint: "ggml-org/gpt-oss-20b-GGUF:gpt-oss-20b-MXFP4.gguf",
		},
		{ID: "gpt-oss-120b-mxfp-GGUF", SizeGB: 63.4, BytesPerToken: 36864, MaxWindow: 131072},
		{
			ID: "user.Qwen3.8-Flash-Next-GGUF", SizeGB: 82.86, BytesPerToken: 24576, MaxWindow: 65536, Vision: true, Reasoning: true,
			Checkpoint: "unsloth/Qwen3.8-Flash-Next-GGUF:UD-IQ3_XXS", Projector: "mmproj-F16.gguf", MinLemonade: "2026.39.1",
		},
		GemmaNPU,
		{ID: "qwen3.6-moe-35b-a3b-FLM", SizeGB: 22.1, MaxWindow: 65536},
	}
)

// Known returns the model that GAIA knows by a name, or else one with only that name.
func Known(name string) (Model, bool) {
	if model, found := Find(slices.Concat(ChatModels, []Model{Embedder}), name, func(m Model) string { return m.ID }); found {
		return model, true
	}
	return Model{ID: name}, false
}

// OnNPU reports whether the model runs on the NPU.
func (m Model) OnNPU() bool { return strings.HasSuffix(strings.ToUpper(m.ID), "-FLM") }

// Need is the memory in GB that the model takes with a window of so many tokens.
func (m Model) Need(window int) float64 {
	return 1.05*m.SizeGB + 1 + (m.BytesPerToken*float64(window)+m.SeatBytes*float64(m.ExtraSeats))/1e9
}

// FitsIn reports whether a pool of so many GiB holds the model with the usual window.
func (m Model) FitsIn(pool float64) bool { return m.Need(UsualWindow) <= pool }
