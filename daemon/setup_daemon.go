package daemon

import (
	"context"

	"gaiad/client"
)

// setupDaemon is the daemon as a setup run inside it sees it. `gaiad init` makes the same calls through package client.
type setupDaemon struct{ *daemon }

func (d setupDaemon) EnsureLemonade(ctx context.Context) (client.Lemonade, error) {
	return d.models.EnsureOwn(ctx, client.LaunchRequest{}, clientAsked)
}

func (d setupDaemon) StopLemonade(ctx context.Context) (client.LemonadeStop, error) {
	stopped, err := d.lemonade.Stop(ctx, clientAsked)
	return client.LemonadeStop{Stopped: stopped}, err
}

func (d setupDaemon) ReconfigureLemonade(ctx context.Context) (client.Reconfigured, error) {
	return lemonadeAPI{paths: d.paths, lemonade: d.lemonade, models: d.models}.reconfigure(ctx)
}

func (d setupDaemon) HoldLease(_ context.Context, name string) (release func(), err error) {
	return d.leases.Hold(name), nil
}

func (d setupDaemon) Models(ctx context.Context, all bool) (client.Models, error) {
	list, err := d.models.List(ctx, all)
	return client.Models{Models: list}, err
}

func (d setupDaemon) PullModel(ctx context.Context, request client.PullRequest, watch func(client.Progress)) (client.Progress, error) {
	return d.models.Pull(ctx, request, watch)
}

func (d setupDaemon) TestModel(ctx context.Context, test client.ModelTest, watch func(client.Progress)) (client.Progress, error) {
	return d.models.Test(ctx, test, watch)
}

func (d setupDaemon) InstallBackend(
	ctx context.Context, asked client.BackendRequest, watch func(client.Progress),
) (client.Progress, error) {
	return d.models.InstallBackend(ctx, asked, watch)
}

func (d setupDaemon) Install(ctx context.Context, id string, request client.InstallRequest) (client.HubChange, error) {
	return d.hub.Install(ctx, id, request)
}

func (d setupDaemon) InstallStatus(_ context.Context, id string) (client.InstallStatus, error) {
	return d.hub.Status(id)
}

func (d setupDaemon) VerifyAgent(ctx context.Context, id string) (client.Verified, error) {
	return d.verifier().verify(ctx, id)
}
