package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/safefile"
)

// maxEntries bounds a search, which may have been given a whole drive.
const maxEntries = 200_000

// Found is the result of a search.
type Found struct {
	Models  []Model
	Skipped []Skipped

	entries int
	visited map[string]bool // folders, by their real paths
}

// Skipped is a file that looks like a model and cannot be used.
type Skipped struct {
	Path string
	Why  error // in words that follow the path
}

// Find returns the model of which a file is a part, or those in a folder and below it, which may be Ollama's store.
func Find(ctx context.Context, path string) (Found, error) {
	found := Found{visited: map[string]bool{}}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return found, err
	case info.IsDir():
		err = found.search(ctx, path)
		return found, err
	}
	model, err := open(path, nameOf(path))
	if err != nil {
		return Found{Skipped: []Skipped{{path, err}}}, nil //nolint:nilerr // it is reported as skipped
	}
	beside, _ := os.ReadDir(filepath.Dir(path)) // without them, it has no companions
	found.addFiles(filepath.Dir(path), beside)
	if i := slices.IndexFunc(found.Models, func(other Model) bool { return other.Parts[0] == model.Parts[0] }); i >= 0 {
		model = found.Models[i]
	}
	return Found{Models: []Model{model}}, nil
}

func (f *Found) search(ctx context.Context, folder string) error {
	resolved, _ := filepath.EvalSymlinks(folder) // ReadDir meets the same error
	if f.visited[resolved] {
		return nil
	}
	f.visited[resolved] = true
	if safefile.IsFolder(filepath.Join(folder, "manifests")) && safefile.IsFolder(filepath.Join(folder, "blobs")) {
		return f.addOllama(folder)
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		f.Skipped = append(f.Skipped, Skipped{folder, fmt.Errorf("cannot be read: %w", errors.Unwrap(err))})
	}
	f.entries += len(entries)
	if f.entries > maxEntries {
		return fmt.Errorf("there are more than %d files to look through", maxEntries)
	}
	f.addFiles(folder, entries)
	for _, entry := range entries {
		below := filepath.Join(folder, entry.Name())
		if !entry.IsDir() && (entry.Type() == 0 || !safefile.IsFolder(below)) { // a link or a junction may lead to one
			continue
		}
		if err := f.search(ctx, below); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// addFiles adds the models of one folder, each with the projector and the draft that lie beside it.
func (f *Found) addFiles(folder string, entries []fs.DirEntry) {
	var models, drafts []Model
	var projectors, draftFiles []string
	seen, families := map[string]bool{}, map[string]bool{}
	for _, entry := range entries {
		name, path := nameOf(entry.Name()), filepath.Join(folder, entry.Name())
		if !isGGUF(path) || entry.IsDir() || strings.HasPrefix(name, "._") || seen[name] { // macOS leaves ._ files on other drives
			continue
		}
		seen[name] = true
		switch model, err := open(path, name); {
		case errors.Is(err, errProjector):
			projectors = append(projectors, path)
		case err != nil:
			f.Skipped = append(f.Skipped, Skipped{path, err})
		case draftName.MatchString(name):
			drafts, draftFiles = append(drafts, model), append(draftFiles, model.Parts[0])
		default:
			models, families[model.family] = append(models, model), true
		}
	}
	taken := map[string]bool{}
	for _, model := range models {
		if model.Job == "chat" {
			model.Projector, model.Draft = companionOf(model, projectors, len(families) == 1), companionOf(model, draftFiles, len(families) == 1)
		}
		taken[model.Draft] = true
		f.Models = append(f.Models, model)
	}
	for _, draft := range drafts {
		if !taken[draft.Parts[0]] && (Model{Draft: draft.Parts[0]}).DraftKind() == "draft" { // the others cannot answer alone
			f.Models = append(f.Models, draft)
		}
	}
}
