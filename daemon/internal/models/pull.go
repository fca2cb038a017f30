package models

import (
	"context"

	"gaiad/internal/modelserver"
)

// Pull downloads a model without the slot, and reports false if the server had it already. It stops when ctx
// ends. The manager supplies download.Server; a caller sets only what it wants to hear, such as Progress.
func (m *Manager) Pull(ctx context.Context, request modelserver.PullRequest, download modelserver.Download) (fetched bool, err error) {
	release := m.Leases.Hold("the download of " + request.Name)
	defer release()
	download.Server = m.Wake
	fetched, err = download.Model(ctx, m.Paths, request)
	if fetched {
		m.Events.Info("model.downloaded", request.Name, "downloaded %s", request.Name)
	}
	return fetched, err
}
