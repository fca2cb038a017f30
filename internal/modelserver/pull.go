package modelserver

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strings"

	"gaiad/internal/modelid"
)

// PullRequest is a model to download, and the body of Lemonade's pull. A model of the catalog needs only its Name.
type PullRequest struct {
	Name       string `json:"model_name"`
	Checkpoint string `json:"checkpoint,omitempty"` // as in owner/repo:variant
	Recipe     string `json:"recipe,omitempty"`
	Projector  string `json:"mmproj,omitempty"`
	Embedding  bool   `json:"embedding,omitempty"`
	Vision     bool   `json:"vision,omitempty"`
	Reasoning  bool   `json:"reasoning,omitempty"`
}

// Complete fills in what a name implies: the files of a model that GAIA adds to the catalog, or for
// OWNER/REPO:VARIANT that checkpoint and the name REPO-VARIANT.
func (r PullRequest) Complete() PullRequest {
	known, _ := modelid.Known(r.Name)
	switch {
	case r.Checkpoint == "" && known.Checkpoint != "":
		r = PullRequest{
			Name: known.ID, Checkpoint: known.Checkpoint, Projector: known.Projector,
			Embedding: known == modelid.Embedder, Vision: known.Vision, Reasoning: known.Reasoning,
		}
	case r.Checkpoint == "" && strings.Contains(r.Name, "/"):
		repo, variant, _ := strings.Cut(r.Name, ":")
		r.Checkpoint, r.Name = r.Name, path.Base(repo)
		variant = strings.TrimSuffix(variant, ".gguf")
		if variant != "" && variant != "*" {
			r.Name += "-" + strings.ReplaceAll(strings.TrimPrefix(variant, r.Name+"-"), "/", "-")
		}
	}
	if r.Checkpoint != "" {
		r.Name, r.Recipe = modelid.User(r.Name), cmp.Or(r.Recipe, "llamacpp")
	}
	return r
}

// Model downloads a model. It stops when ctx ends, and the next one resumes it.
func (d Download) Model(ctx context.Context, request PullRequest) error {
	body := struct {
		PullRequest
		Stream bool `json:"stream"`
	}{request, true}
	return transfer{d, "/pull", body, pullSilence}.run(ctx)
}

// Delete removes a custom model's name, and the whole models-- folder around a model's files, whoever made it.
func (e Endpoint) Delete(ctx context.Context, model string) error {
	return e.Call(ctx, http.MethodPost, "/delete", LoadRequest{Model: model}, nil)
}
