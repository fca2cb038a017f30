package main

import (
	"context"

	"gaiad/client"
	"gaiad/sidecars"
)

// hubFlagship is the flagship, as package setup sees it.
type hubFlagship struct {
	*meter
}

func (f hubFlagship) Installed() bool { return sidecars.HasBinary(f.paths, flagship) }

func (f hubFlagship) Install(ctx context.Context) error {
	daemon, err := f.connect(ctx)
	if err != nil {
		return err
	}
	// Choosing a profile that has GAIA's own agent is the consent that --trust gives for others.
	if _, err := daemon.Install(ctx, flagship, client.InstallRequest{Trusted: true}); err != nil {
		return err
	}
	status, err := followInstall(ctx, daemon, flagship, f.meter)
	if err == nil {
		f.Say("Installed the flagship agent %s", orDash(status.Version))
	}
	return err
}

func (a *app) verifyFlagship(ctx context.Context) error {
	daemon, err := a.connect(ctx)
	if err != nil {
		return err
	}
	_, err = daemon.VerifyAgent(ctx, flagship)
	return err
}
