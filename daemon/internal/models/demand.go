package models

import (
	"context"
	"net/http"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Prepare returns the model that a name means, once it can be used. Left to itself, Lemonade would download a
// missing one unseen, while its caller held the slot. An external server decides for itself what a name means.
func (m *Manager) Prepare(ctx context.Context, name, who string) (string, error) {
	release := m.Leases.Hold(who)
	defer release()
	server, err := m.Wake(ctx)
	if err != nil {
		return "", err
	}
	if server.External {
		return modelserver.Resolve(m.Paths, name)
	}
	_, model, err := m.lookUp(ctx, name)
	switch {
	case err != nil, model.Downloaded, model.Recipe == "cloud":
		return model.ID, err
	case !model.OnDemand:
		return "", fault.New(http.StatusConflict, "%s is not downloaded, and download_on_demand is off", model.ID).Fix("run `gaiad models pull %s`", model.ID)
	}
	return model.ID, m.download(ctx, client.ModelDownload{Model: model.ID, For: who, TotalBytes: model.SizeBytes})
}

func (m *Manager) downloadsOnDemand() bool {
	saved, err := settings.Load(m.Paths.Settings())
	return err == nil && saved.DownloadOnDemand
}

// download runs one download of a model at a time. If its caller leaves, the next in line resumes it.
func (m *Manager) download(ctx context.Context, wanted client.ModelDownload) error {
	current, ours := m.downloads.join(wanted)
	for ; !ours; current, ours = m.downloads.join(wanted) {
		select {
		case <-current.ended:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer m.downloads.end(current)
	_, err := m.Pull(ctx, modelserver.PullRequest{Name: wanted.Model}, modelserver.Download{
		Beginning: func(model string) {
			m.Events.Info("model.downloading", model, "downloading %s: %s asked for it", model, wanted.For)
		},
		Progress: func(done, total int64) { m.downloads.advance(current, done, total) },
	})
	if err != nil && ctx.Err() == nil {
		m.Events.Warn("model.failed", wanted.Model, "%v", err)
	}
	return err
}
