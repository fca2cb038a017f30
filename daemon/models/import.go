package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

// importName has no "--", which in the store's folder names separates an owner from a repository.
var importName = regexp.MustCompile(`^[A-Za-z0-9](-?[A-Za-z0-9._]){0,99}$`)

// Import copies a model's files into Lemonade's store and registers it, so that removing the model never touches the originals.
func (m *Manager) Import(ctx context.Context, request client.ModelImport) (none client.ModelDetails, err error) {
	model, err := m.findWhole(ctx, request.Path)
	if err != nil {
		return none, fault.New(http.StatusUnprocessableEntity, "%w", err)
	}
	model.Name = cmp.Or(request.Name, model.Name)
	if request.Embedding {
		model.Job = "embeddings"
	}
	server, done, err := m.beginAdding(ctx)
	if err != nil {
		return none, err
	}
	defer done()
	if err := m.followStore(ctx, server, len(m.Downloads()) == 0); err != nil {
		return none, err
	}
	if err := m.checkNewName(ctx, server, model.Name); err != nil {
		return none, err
	}
	if err := m.settleImport(ctx, server); err != nil {
		return none, err
	}
	folder, err := m.makeFolder(ctx, server, model.Name, model.Bytes())
	if err != nil {
		return none, err
	}
	stored := asStored(model)
	for i, from := range model.Files() {
		if err == nil {
			err = copyFile(ctx, from, filepath.Join(filepath.Dir(folder), stored.Files()[i]))
		}
	}
	if err == nil {
		err = m.register(server, lemonade.InStore, stored)
	}
	if err != nil {
		err = fmt.Errorf("cannot import %s: %w", request.Path, err)
		return none, errors.Join(err, m.dropImport(folder, model.Name), safefile.Remove(importFile.Path(m.Paths)))
	}
	_ = safefile.Remove(importFile.Path(m.Paths)) // else settleImport finds the model whole
	m.Events.Info("model.imported", model.Name, "imported %s from %s", model.Name, request.Path)
	m.SaveOptions(m.Life)
	return m.Show(ctx, model.Name)
}

// findWhole returns the one model at a path, if no file of it is cut short.
func (m *Manager) findWhole(ctx context.Context, path string) (none modelfile.Model, err error) {
	found, err := modelfile.Find(ctx, path)
	switch {
	case err != nil:
		return none, err
	case len(found.Models) > 1:
		return none, fault.Errorf("%s holds %d models", path, len(found.Models)).
			Fix("name one, such as %s, or use them all where they are with `gaiad models link`", found.Models[0].Parts[0])
	case len(found.Models) == 0 && len(found.Skipped) == 0:
		return none, fault.Errorf("%s holds no GGUF model", path).Fix("find one with `gaiad models search`")
	case len(found.Models) == 0:
		return none, fault.Errorf("%s %w", found.Skipped[0].Path, found.Skipped[0].Why).Fix("download the model again, or name another file")
	}
	model := found.Models[0]
	for _, file := range model.Files() {
		if _, err := m.readParts(file); err != nil {
			return none, err
		}
	}
	return model, nil
}

// asStored gives a model's files the paths that their copies have within the store.
func asStored(model modelfile.Model) modelfile.Model {
	stored, folder := model, folderOf("", model.Name)+"/"
	stored.Parts = []string{folder + model.Name + ".gguf"}
	if len(model.Parts) > 1 {
		stored.Parts = modelfile.Parts(fmt.Sprintf("%s%s-00001-of-%05d.gguf", folder, model.Name, len(model.Parts)))
	}
	if model.Projector != "" {
		stored.Projector = folder + "mmproj-" + model.Name + ".gguf"
	}
	if model.Draft != "" {
		stored.Draft = folder + model.DraftKind() + "-" + model.Name + ".gguf"
	}
	return stored
}

func copyFile(ctx context.Context, from, to string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return safefile.WriteFrom(to, func(to io.Writer) error { return copyUntilDone(ctx, to, file) })
}

// dropImport deletes the copies, and the entry if Lemonade's file has it.
func (m *Manager) dropImport(folder, name string) error {
	m.files.editing.Lock()
	defer m.files.editing.Unlock()
	return errors.Join(os.RemoveAll(folder), lemonade.EditCustomModels(m.Paths, func(custom lemonade.CustomModels) error {
		delete(custom, name)
		return nil
	}))
}

func (m *Manager) checkNewName(ctx context.Context, server modelserver.Endpoint, name string) error {
	models, err := m.describe(ctx, server, "")
	if err != nil {
		return err
	}
	prefs, err := m.Prefs()
	holder, taken := find(models, name)
	switch {
	case !importName.MatchString(name) || modelid.Bare(name) != name:
		return fault.New(http.StatusUnprocessableEntity, "%q cannot be a model's name", plain.Cut(name, 200)).
			Fix("give one with --name: up to 100 letters, digits, dots, _ and single -")
	case strings.Contains(strings.ToLower(name), "mmproj"):
		return fault.New(http.StatusUnprocessableEntity, "Lemonade takes a file named %s for an image projector", name).
			Fix("if it is a model, give another name with --name")
	case taken && !holder.Downloaded && holder.Missing == "":
		return fault.New(http.StatusConflict, "the name %s is taken by a model that Lemonade can download", name).Fix("give another with --name")
	case taken || prefs.Resolve(name) != name:
		return fault.New(http.StatusConflict, "the name %s is taken", name).Fix("give another with --name, or free it with `gaiad models rm`")
	}
	return err
}

// makeFolder makes the one folder in which Lemonade looks for an import.
func (m *Manager) makeFolder(ctx context.Context, server modelserver.Endpoint, name string, size int64) (string, error) {
	machine, err := server.Machine(ctx)
	store := machine.Storage
	switch {
	case err != nil:
		return "", serverFault("find the model store", err)
	case !filepath.IsAbs(store.Path):
		return "", fault.New(http.StatusBadGateway, "this Lemonade does not say where it stores models").Fix("run `gaiad lemonade install`")
	case store.Free != nil && *store.Free < size:
		return "", fault.New(http.StatusInsufficientStorage, "the copy needs %s, and %s has %s free",
			plain.Bytes(size), store.Path, plain.Bytes(*store.Free))
	}
	folder := folderOf(store.Path, name)
	if parts, _ := os.ReadDir(folder); len(parts) == 1 && strings.HasPrefix(parts[0].Name(), "."+name+".gguf.") {
		_ = os.RemoveAll(folder) // the part that a killed import left, with no note of it
	}
	if err := errors.Join(os.MkdirAll(store.Path, 0o700), os.Mkdir(folder, 0o700)); err != nil {
		return "", fault.New(http.StatusConflict, "%w", err).Fix("give another --name, or move that folder away")
	}
	if err := importFile.Save(m.Paths, begunImport{importFile.Format, name, store.Path}); err != nil {
		return "", errors.Join(err, os.Remove(folder))
	}
	return folder, nil
}

// importFile names the import in progress, for the daemon that follows one that was killed.
var importFile = statefile.File[begunImport]{Name: "gaiad-import.json", Format: 1}

type begunImport struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	Store  string `json:"store"`
}

// ClearImport deletes what an unfinished import has left, once GAIA's own Lemonade answers.
func (m *Manager) ClearImport(ctx context.Context) {
	if !m.importing.TryAcquire(1) {
		return
	}
	defer m.importing.Release(1)
	server, err := lemonade.Own(m.Paths)
	if err != nil {
		return
	}
	if err := m.settleImport(ctx, server); err != nil {
		m.Events.Warn("model.failed", "", "%v", err)
	}
}

func (m *Manager) settleImport(ctx context.Context, server modelserver.Endpoint) error {
	begun, _ := importFile.Load(m.Paths) // a damaged note names nothing
	if !importName.MatchString(begun.Name) || !filepath.IsAbs(begun.Store) {
		return nil
	}
	known, err := server.Catalog(ctx)
	if _, registered := modelserver.Find(known, begun.Name); err == nil && !registered {
		err = m.dropImport(folderOf(begun.Store, begun.Name), begun.Name)
	}
	if err != nil {
		return serverFault("clear the unfinished import of "+begun.Name, err)
	}
	return safefile.Remove(importFile.Path(m.Paths))
}

func folderOf(store, name string) string { return filepath.Join(store, "models--"+name) }

// copyUntilDone copies in pieces, each of which the system may clone or copy by itself.
func copyUntilDone(ctx context.Context, to io.Writer, from io.Reader) error {
	for ctx.Err() == nil {
		_, err := io.CopyN(to, from, 64<<20)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
