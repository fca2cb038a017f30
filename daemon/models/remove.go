package models

import (
	"context"
	"net/http"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
)

// roomToRecord is more than the files that name a model take, Lemonade's and ours.
const roomToRecord = 256 << 10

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
		if err := m.checkRoomToRecord(ctx, server); err != nil {
			return err
		}
		if err := deleteFiles(ctx, server, model.ID); err != nil {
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
