package modelserver

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gaiad/internal/modelfile"
)

// Files returns the paths of a model's files by their roles: main, mmproj, draft and so on.
func (e Endpoint) Files(ctx context.Context, model string) (map[string]string, error) {
	var reply struct {
		Files []struct{ Role, Path string }
	}
	err := e.Call(ctx, http.MethodGet, "/models/"+url.PathEscape(model)+"/files?include_paths=true", nil, &reply)
	paths := map[string]string{}
	for _, file := range reply.Files {
		paths[file.Role] = filepath.Clean(file.Path)
	}
	return paths, err
}

// Reload has Lemonade read its file of custom models, and look for every model's files again. Only a registration makes it do so.
func (e Endpoint) Reload(ctx context.Context) error {
	empty := PullRequest{Name: "user.gaiad-reload", Recipe: "llamacpp"}
	if err := e.Call(ctx, http.MethodPost, "/models/register", empty, nil); err != nil {
		return err
	}
	return e.Delete(ctx, empty.Name)
}

// SetStore changes the folder in which Lemonade downloads and looks for models.
func (e Endpoint) SetStore(ctx context.Context, folder string) error {
	e.BaseURL, e.Key = strings.TrimSuffix(e.BaseURL, "/api/v1"), cmp.Or(os.Getenv("LEMONADE_ADMIN_API_KEY"), e.Key)
	return e.Call(ctx, http.MethodPost, "/internal/set", map[string]string{"models_dir": folder}, nil)
}

// blobContexts are by path. Ollama names a file for its content, so they stay true.
var blobContexts sync.Map

// trainedContext makes up for Lemonade, which reads no header of a file whose name does not end in .gguf.
func (e Endpoint) trainedContext(stated int, checkpoint string) int {
	if stated > 0 || e.External || !filepath.IsAbs(checkpoint) || filepath.Ext(checkpoint) != "" {
		return stated
	}
	known, _ := blobContexts.Load(checkpoint)
	if tokens, found := known.(int); found {
		return tokens
	}
	header, err := modelfile.Peek(checkpoint)
	tokens, _ := header.Own("context_length")
	if err == nil {
		blobContexts.Store(checkpoint, int(tokens))
	}
	return int(tokens)
}
