package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/modelid"
)

// Model is an entry of the server's list. Only Lemonade fills in more than the id.
type Model struct {
	ID         string      `json:"id"`
	Labels     []string    `json:"labels"`
	Recipe     string      `json:"recipe"`
	Components []string    `json:"components"` // of a collection
	Checkpoint string      `json:"checkpoint"`
	Size       float64     `json:"size"`           // see Bytes
	Options    LoadOptions `json:"recipe_options"` // the saved ones
	MaxContext int         `json:"max_context_window"`
	Downloaded *bool       `json:"downloaded"`

	Checkpoints map[string]string `json:"checkpoints,omitempty"` // by role, such as main and mmproj

	Owner string `json:"owned_by,omitempty"`
	// Each kind of server has its own field for the context.
	LemonadeContext int `json:"context_length,omitempty"`
	VLLMContext     int `json:"max_model_len,omitempty"`
	LlamaCpp        struct {
		Context int `json:"n_ctx"`
	} `json:"meta,omitzero"`
}

// Context is the most tokens that a request gets, or 0 if the server does not say. loadedWith is 0 unless the model is loaded.
func (m Model) Context(loadedWith int) int {
	asked := cmp.Or(loadedWith, m.Options.ContextSize, m.LemonadeContext, m.VLLMContext, m.LlamaCpp.Context)
	return UsableContext(m.Recipe, asked, m.MaxContext)
}

// Is reports whether name means this model.
func (m Model) Is(name string) bool { return modelid.Same(m.ID, name) }

// IsDownloaded is true of every model of a server that does not say.
func (m Model) IsDownloaded() bool { return m.Downloaded == nil || *m.Downloaded }

// Bytes is the model's size, or 0 if unknown. Lemonade measures a downloaded model in GiB, while its catalog states GB.
func (m Model) Bytes() int64 {
	if m.IsDownloaded() {
		return int64(m.Size*(1<<30) + 0.5)
	}
	return int64(m.Size*1e9 + 0.5)
}

var otherThanChat = []string{"embeddings", "embedding", "reranking", "image", "audio", "transcription", "tts", "speech", "classification"}

var namesOtherThanChat = regexp.MustCompile(
	`(?i)embed|rerank|whisper|minilm|moderation|diffusion|dall-e|\b(tts|bge|gte|e5|clip|flux|sdxl)\b`)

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

// Catalog is Models with those that Lemonade could download.
func (e Endpoint) Catalog(ctx context.Context) ([]Model, error) {
	return e.list(ctx, "/models?show_all=true")
}

// Model is one entry of Lemonade's catalog.
func (e Endpoint) Model(ctx context.Context, id string) (model Model, err error) {
	err = e.Call(ctx, http.MethodGet, "/models/"+url.PathEscape(id), nil, &model)
	model.MaxContext = e.trainedContext(model.MaxContext, model.Checkpoint)
	return model, err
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
	for i, model := range models {
		models[i].MaxContext = e.trainedContext(model.MaxContext, model.Checkpoint)
	}
	return models, err
}

// Find returns the model that a name means.
func Find(models []Model, name string) (Model, bool) {
	return modelid.Find(models, name, func(m Model) string { return m.ID })
}

// ChatModel is the one choice of a model for a caller that names none: the saved one, else GAIA's
// default if it is downloaded, else the first downloaded model that can chat. It is "" if there is none.
func ChatModel(saved string, models []Model) string {
	if saved != "" {
		listed, _ := Find(models, saved)
		return cmp.Or(listed.ID, saved)
	}
	for _, suits := range []func(Model) bool{func(m Model) bool { return m.Is(modelid.GemmaID) }, Model.Chats} {
		if i := slices.IndexFunc(models, func(m Model) bool { return m.IsDownloaded() && suits(m) }); i >= 0 {
			return models[i].ID
		}
	}
	return ""
}
