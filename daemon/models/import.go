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
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

var (
	// importName has no "--", which in the store's folder names separates an owner from a repository.
	importName = regexp.MustCompile(`^[A-Za-z0-9](-?[A-Za-z0-9._]){0,99}$`)
	splitFile  = regexp.MustCompile(`-\d{5}-of-\d{5}\.gguf$`)
)

// Import copies a GGUF file into Lemonade's store and registers it, so that removing the model never touches the original.
func (m *Manager) Import(ctx context.Context, request client.ModelImport) (none client.ModelDetails, err error) {
	name := cmp.Or(request.Name, strings.TrimSuffix(filepath.Base(request.Path), filepath.Ext(request.Path)))
	file, size, err := openGGUF(request.Path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	release := m.Leases.Hold(ownName)
	defer release()
	if err := m.importing.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer m.importing.Release(1)
	server, err := m.checkNewName(ctx, name)
	if err != nil {
		return none, err
	}
	if err := m.settleImport(ctx, server); err != nil {
		return none, err
	}
	folder, err := m.makeFolder(ctx, server, name, size)
	if err != nil {
		return none, err
	}
	err = safefile.WriteFrom(filepath.Join(folder, name+".gguf"), func(to io.Writer) error { return copyUntilDone(ctx, to, file) })
	if err == nil {
		err = m.register(server, name, request.Embedding)
	}
	if err != nil {
		err = fmt.Errorf("cannot import %s: %w", request.Path, err)
		return none, errors.Join(err, os.RemoveAll(folder), safefile.Remove(importFile.Path(m.Paths)))
	}
	_ = safefile.Remove(importFile.Path(m.Paths)) // else settleImport finds the model whole
	m.Changed()
	m.Events.Info("model.imported", name, "imported %s from %s", name, request.Path)
	m.SaveOptions(m.Life)
	return m.Show(ctx, name)
}

func openGGUF(path string) (file *os.File, size int64, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%w", err)
	case !info.Mode().IsRegular():
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%s is not a file", path)
	case splitFile.MatchString(path):
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%s is one part of a model", path).Fix("join the parts with `llama-gguf-split --merge`")
	}
	file, err = os.Open(path)
	if err != nil {
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%w", err)
	}
	if err := checkGGUF(path); err != nil {
		_ = file.Close()
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%s %w", path, err)
	}
	return file, info.Size(), nil
}

func (m *Manager) checkNewName(ctx context.Context, name string) (modelserver.Endpoint, error) {
	server, models, err := m.wakeAndDescribe(ctx)
	if err != nil {
		return server, err
	}
	prefs, err := m.Prefs()
	holder, taken := find(models, name)
	switch {
	case server.External:
		return server, errExternal(server, "add the model")
	case !importName.MatchString(name) || modelid.Bare(name) != name:
		return server, fault.New(http.StatusUnprocessableEntity, "%q cannot be a model's name", plain.Cut(name, 200)).
			Fix("give one with --name: up to 100 letters, digits, dots, _ and single -")
	case strings.Contains(strings.ToLower(name), "mmproj"):
		return server, fault.New(http.StatusUnprocessableEntity, "Lemonade takes a file named %s for an image projector", name).
			Fix("if it is a model, give another name with --name")
	case taken && !holder.Downloaded:
		return server, fault.New(http.StatusConflict, "the name %s is taken by a model that Lemonade can download", name).Fix("give another with --name")
	case taken || prefs.Resolve(name) != name:
		return server, fault.New(http.StatusConflict, "the name %s is taken", name).Fix("give another with --name, or free it with `gaiad models rm`")
	}
	return server, err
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
		return "", fault.New(http.StatusInsufficientStorage, "the copy needs %s, and %s has %s free", plain.Bytes(size), store.Path, plain.Bytes(*store.Free))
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
		err = os.RemoveAll(folderOf(begun.Store, begun.Name))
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

func (m *Manager) register(server modelserver.Endpoint, name string, embedding bool) error {
	ctx, cancel := m.untilDone()
	defer cancel()
	return server.Import(ctx, modelserver.PullRequest{Name: modelid.User(name), Recipe: "llamacpp", Embedding: embedding})
}
