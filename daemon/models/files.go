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
)

var (
	// importName has no "--", which in the store's folder names separates an owner from a repository.
	importName = regexp.MustCompile(`^[A-Za-z0-9](-?[A-Za-z0-9._]){0,99}$`)
	splitFile  = regexp.MustCompile(`-\d{5}-of-\d{5}\.gguf$`)
)

// Remove deletes a model's files in its turn, and returns the model as it was.
func (m *Manager) Remove(ctx context.Context, name, reason string) (client.Model, error) {
	release := m.Leases.Hold(ownName)
	defer release()
	server, model, err := m.lookUp(ctx, name)
	switch {
	case server.External:
		return model.Model, errExternal(server, "remove the model")
	case err != nil:
		return model.Model, err
	case model.Recipe == "cloud":
		return model.Model, fault.New(http.StatusConflict, "%s runs at a cloud provider, and has no files here", model.ID)
	}
	err = m.inTurn(ctx, ownTurn(model.ID, client.Interactive), func(ctx context.Context, server modelserver.Endpoint) error {
		if server.External { // chosen during the wait
			return errExternal(server, "remove the model")
		}
		if err := server.Delete(ctx, model.ID); err != nil {
			return serverFault("remove "+model.ID, err)
		}
		m.modelsChanged()
		m.Events.Info("model.removed", model.ID, "removed %s: %s", model.ID, reason)
		return m.forgetChoices(model.ID)
	})
	return model.Model, err
}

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
	server, err := m.checkNewName(ctx, name)
	if err != nil {
		return none, err
	}
	folder, err := makeFolder(ctx, server, name, size)
	if err != nil {
		return none, err
	}
	err = safefile.WriteFrom(filepath.Join(folder, name+".gguf"), func(to io.Writer) error { return copyUntilDone(ctx, to, file) })
	if err == nil {
		err = m.register(server, name, request.Embedding)
	}
	if err != nil {
		return none, errors.Join(fmt.Errorf("cannot import %s: %w", request.Path, err), os.RemoveAll(folder))
	}
	m.modelsChanged()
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
	if err := checkGGUF(file, info.Size()); err != nil {
		_ = file.Close()
		return nil, 0, fault.New(http.StatusUnprocessableEntity, "%s %w", path, err).Fix("download the model again")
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
func makeFolder(ctx context.Context, server modelserver.Endpoint, name string, size int64) (string, error) {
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
	folder := filepath.Join(store.Path, "models--"+name)
	if err := errors.Join(os.MkdirAll(store.Path, 0o700), os.Mkdir(folder, 0o700)); err != nil {
		return "", fault.New(http.StatusConflict, "%w", err).Fix("give another --name, or move that folder away")
	}
	return folder, nil
}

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
