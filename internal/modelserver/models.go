package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/internal/slot"
)

// DefaultModel is the chat model that GAIA uses unless told otherwise.
const DefaultModel = "Gemma-4-E4B-it-GGUF"

// Model is an entry of the server's list. Only Lemonade fills in more than the id.
type Model struct {
	ID         string      `json:"id"`
	Labels     []string    `json:"labels"`
	Recipe     string      `json:"recipe"`
	Checkpoint string      `json:"checkpoint"`
	Size       float64     `json:"size"`           // see Bytes
	Options    LoadOptions `json:"recipe_options"` // the saved ones
	MaxContext int         `json:"max_context_window"`
	Downloaded *bool       `json:"downloaded"`
}

// SameModel compares two names. Lemonade lists user.tiny as tiny, and Ollama lists tiny as tiny:latest.
func SameModel(a, b string) bool { return shortName(a) == shortName(b) }

func shortName(name string) string {
	return strings.TrimSuffix(slot.Name(name), ":latest")
}

// Is reports whether name means this model.
func (m Model) Is(name string) bool { return SameModel(m.ID, name) }

// IsDownloaded is true of every model of a server that does not say.
func (m Model) IsDownloaded() bool { return m.Downloaded == nil || *m.Downloaded }

// Bytes is the model's size, or 0 if unknown. Lemonade measures a downloaded model in GiB, while its catalogue states GB.
func (m Model) Bytes() int64 {
	if m.IsDownloaded() {
		return int64(m.Size*(1<<30) + 0.5)
	}
	return int64(m.Size*1e9 + 0.5)
}

var otherThanChat = []string{"embeddings", "embedding", "reranking", "image", "audio", "transcription", "tts", "speech", "classification"}

var namesOtherThanChat = regexp.MustCompile(`(?i)embed|rerank|whisper|minilm|moderation|diffusion|dall-e|\b(tts|bge|gte|e5|clip|flux|sdxl)\b`)

// Chats reports whether the model can hold a conversation, as far as its labels and name tell.
func (m Model) Chats() bool {
	if slices.Contains(m.Labels, "chat") {
		return true
	}
	return !namesOtherThanChat.MatchString(m.ID) &&
		!slices.ContainsFunc(m.Labels, func(label string) bool { return slices.Contains(otherThanChat, label) })
}

// Models lists the models that the server has downloaded.
func (e Endpoint) Models(ctx context.Context) ([]Model, error) { return e.list(ctx, "/models") }

// Catalogue is Models with those that Lemonade could download.
func (e Endpoint) Catalogue(ctx context.Context) ([]Model, error) {
	return e.list(ctx, "/models?show_all=true")
}

func (e Endpoint) list(ctx context.Context, path string) (models []Model, err error) {
	var list struct {
		Data json.RawMessage `json:"data"`
	}
	err = e.Call(ctx, http.MethodGet, path, nil, &list)
	if err == nil && json.Unmarshal(list.Data, &models) != nil {
		err = &Error{Status: http.StatusNotFound, Message: e.BaseURL + "/models is no list of models"}
	}
	if base, guessed := strings.CutSuffix(e.BaseURL, "/api/v1"); guessed && e.External && RefusalStatus(err) == http.StatusNotFound {
		err = fault.New(http.StatusBadGateway, "%w", err).Fix("only Lemonade serves /api/v1, so try %s/v1", base)
	}
	return models, err
}

// Find returns the model that a name means.
func Find(models []Model, name string) (model Model, found bool) {
	if i := slices.IndexFunc(models, func(m Model) bool { return m.Is(name) }); i >= 0 {
		return models[i], true
	}
	return Model{}, false
}

// SavedModel is the chat model that config.json names, in GAIA's order, or "".
func SavedModel(config settings.Config) string { return cmp.Or(config.LastModel, config.DefaultModel) }

// ChatModel is the one choice of a model for a caller that names none: the saved one, else GAIA's
// default if it is downloaded, else the first downloaded model that can chat. It is "" if there is none.
func ChatModel(config settings.Config, models []Model) string {
	if saved := SavedModel(config); saved != "" {
		return saved
	}
	for _, suits := range []func(Model) bool{func(m Model) bool { return m.Is(DefaultModel) }, Model.Chats} {
		if i := slices.IndexFunc(models, func(m Model) bool { return m.IsDownloaded() && suits(m) }); i >= 0 {
			return models[i].ID
		}
	}
	return ""
}

// ChooseModel returns the model that asked means, or if that is empty the ChatModel, which it never lets Lemonade download.
func (e Endpoint) ChooseModel(ctx context.Context, paths home.Paths, asked string) (string, error) {
	if asked != "" {
		return Resolve(paths, asked)
	}
	config, err := settings.LoadConfig(paths.Config)
	if err != nil || (e.External && SavedModel(config) != "") { // such a server may take names that it does not list
		return SavedModel(config), err
	}
	models, err := e.Models(ctx)
	if err != nil {
		return "", err
	}
	chosen := ChatModel(config, e.WithoutRefusers(ctx, models))
	if chosen == "" {
		return "", fault.New(http.StatusConflict, "the model server has no chat model").Fix("run `gaiad init` to download one")
	}
	if _, found := Find(models, chosen); !found {
		return "", fault.New(http.StatusConflict, "the model %s is not downloaded", chosen).
			Fix("download it, or choose another with `gaiad models default`")
	}
	return chosen, nil
}
