package models

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
)

// roomToRecord is more than the files that name a model take, Lemonade's and ours.
const roomToRecord = 256 << 10

// Remove deletes or unlinks a model in its turn, and returns the model as it was.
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
		if err := m.checkRoomToRecord(ctx, server); err != nil {
			return err
		}
		catalog, err := m.catalog(ctx, server)
		entry, found := modelserver.Find(catalog, model.ID)
		if err != nil || !found { // another removal came first
			return err
		}
		if err := m.discard(ctx, server, entry, catalog); err != nil {
			return err
		}
		m.Changed()
		m.Cache.ForgetModel(model.ID)
		m.Events.Info("model.removed", model.ID, "removed %s: %s", model.ID, reason)
		if err := m.forgetChoices(model.ID); err != nil {
			return fault.Errorf("%s is removed, but an alias or a default may still name it: %w", model.ID, err).
				Fix("see `gaiad models alias`")
		}
		return nil
	})
	return model.Model, err
}

// checkRoomToRecord refuses a removal that could not be finished. A full disk is no reason to, if the model's files are on it.
func (m *Manager) checkRoomToRecord(ctx context.Context, server modelserver.Endpoint) error {
	probe := m.Paths.InHost("gaiad-room.tmp")
	err := safefile.Write(probe, make([]byte, roomToRecord))
	if err == nil {
		return safefile.Remove(probe)
	}
	machine, _ := server.Machine(ctx)
	if free := machine.Storage.Free; free != nil && *free < roomToRecord {
		return nil
	}
	return fault.New(http.StatusInsufficientStorage, "nothing was removed, as that could not be recorded: %w", err).
		Fix("free some space in %s", m.Paths.Host)
}

// discard keeps Lemonade's own delete, which takes a whole repository, away from every file that is linked.
func (m *Manager) discard(ctx context.Context, server modelserver.Endpoint, model modelserver.Model, catalog []modelserver.Model) error {
	if !filepath.IsAbs(model.Checkpoint) && !sharesWithLink(model, catalog) {
		return deleteFiles(ctx, server, model.ID)
	}
	paths, err := ownFiles(ctx, server, model)
	if err == nil {
		err = m.unregister(ctx, server, model, func() error { return deleteUnused(paths, model.ID, catalog) })
	}
	if err != nil {
		return serverFault("remove "+model.ID, err)
	}
	return nil
}

// sharesWithLink reports whether a model of the store has a repository in which another program's file is linked.
func sharesWithLink(model modelserver.Model, catalog []modelserver.Model) bool {
	for _, other := range catalog {
		for _, path := range other.Checkpoints {
			if isLinked(other) && (namesFolder(model, repositoryOf(path)) || namesFolder(model, repositoryOf(realPath(path)))) {
				return true
			}
		}
	}
	return false
}

// namesFolder reports whether a store keeps any of a model's repositories in a folder of that name.
func namesFolder(model modelserver.Model, folder string) bool {
	for _, checkpoint := range model.Checkpoints {
		repository, _, _ := strings.Cut(checkpoint, ":")
		if strings.EqualFold(filepath.Base(folder), "models--"+strings.ReplaceAll(repository, "/", "--")) {
			return true
		}
	}
	return false
}

// ownFiles are those that go with a model which Lemonade must not delete.
func ownFiles(ctx context.Context, server modelserver.Endpoint, model modelserver.Model) ([]string, error) {
	switch {
	case isLinked(model), !model.IsDownloaded():
		return nil, nil
	case filepath.IsAbs(model.Checkpoint):
		return slices.Collect(maps.Values(model.Checkpoints)), nil
	}
	files, err := server.Files(ctx, model.ID)
	return []string{files["main"]}, err // other variants may need its projector
}

// deleteUnused deletes files of a store, or their whole repository, apart from what any model but their owner uses.
func deleteUnused(paths []string, owner string, catalog []modelserver.Model) (err error) {
	inUse := map[string]bool{}
	for _, other := range catalog {
		for _, path := range other.Checkpoints {
			if len(paths) > 0 && other.ID != owner && filepath.IsAbs(path) {
				inUse[realPath(path)], inUse[realPath(repositoryOf(path))], inUse[repositoryOf(realPath(path))] = true, true, true
			}
		}
	}
	for _, path := range paths {
		repository := realPath(repositoryOf(path))
		if repository == "" || inUse[realPath(path)] {
			continue
		}
		isSibling := func(other modelserver.Model) bool {
			return other.ID != owner && other.IsDownloaded() && namesFolder(other, repository)
		}
		if !inUse[repository] && !slices.ContainsFunc(catalog, isSibling) {
			err = errors.Join(err, os.RemoveAll(repository))
			continue
		}
		for _, part := range modelfile.Parts(path) {
			if blob := realPath(part); repositoryOf(blob) == repository {
				err = errors.Join(err, safefile.Remove(blob))
			}
			err = errors.Join(err, safefile.Remove(part))
		}
	}
	return err
}

// deleteFiles goes by what is left, since Lemonade can fail after it has deleted them.
func deleteFiles(ctx context.Context, server modelserver.Endpoint, model string) error {
	err := server.Delete(ctx, model)
	if err == nil {
		return nil
	}
	left, unlisted := server.Models(ctx)
	if _, found := modelserver.Find(left, model); found || unlisted != nil {
		return serverFault("remove "+model, err)
	}
	return nil
}
