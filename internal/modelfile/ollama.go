package modelfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gaiad/internal/textfile"
)

var ollamaDigest = regexp.MustCompile(`^sha256[:-]([0-9a-f]{64})$`)

// addOllama adds the models of Ollama's store, where manifests/HOST/OWNER/MODEL/TAG lists each one's files.
func (f *Found) addOllama(store string) error {
	manifests, err := fs.Glob(os.DirFS(filepath.Join(store, "manifests")), "*/*/*/[^.]*")
	for _, manifest := range manifests {
		i := strings.LastIndex(manifest, "/")
		name := strings.TrimPrefix(strings.TrimPrefix(manifest[:i], "registry.ollama.ai/"), "library/")
		name = strings.TrimSuffix(name+":"+manifest[i+1:], ":latest")
		path := filepath.Join(store, "manifests", manifest)
		if model, err := openOllama(store, path, name); err != nil {
			f.Skipped = append(f.Skipped, Skipped{path, err})
		} else {
			f.Models = append(f.Models, model)
		}
	}
	return err
}

func openOllama(store, path, name string) (Model, error) {
	var manifest struct {
		Layers []struct{ MediaType, Digest string }
	}
	if err := textfile.ReadJSON(path, &manifest); err != nil {
		return Model{}, fmt.Errorf("cannot be read: %w", err)
	}
	layers := map[string]string{}
	for _, layer := range manifest.Layers {
		if match := ollamaDigest.FindStringSubmatch(layer.Digest); match != nil {
			layers[strings.TrimPrefix(layer.MediaType, "application/vnd.ollama.image.")] = filepath.Join(store, "blobs", "sha256-"+match[1])
		}
	}
	switch {
	case layers["model"] == "":
		return Model{}, errors.New("names no GGUF file on this machine")
	case layers["adapter"] != "":
		return Model{}, errors.New("needs an adapter, which Lemonade cannot apply")
	}
	model, err := open(layers["model"], name)
	model.Projector, model.Tagged = layers["projector"], true
	if layers["system"] != "" {
		model.Note = "without the system prompt that Ollama adds"
	}
	return model, err
}
