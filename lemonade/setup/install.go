package setup

import (
	"context"

	"gaiad/internal/fault"
	"gaiad/internal/version"
	"gaiad/lemonade"
)

// installOwn installs the wanted Lemonade. Unless a release or an upgrade was asked for, any installed one will do.
func (r *run) installOwn(ctx context.Context) error {
	before := lemonade.Standalone(r.paths).Status(ctx).Embedded
	optional := len(before.Installed) > 0 && r.Release == (lemonade.Release{}) && !r.Upgrade
	if optional && before.WantedBy == "gaiad" && version.Compare(before.Installed[0], before.WantedVersion) > 0 {
		return nil // someone has chosen a newer one than our pin
	}
	if r.Release.Force {
		if err := r.stopOwn(ctx); err != nil {
			return err
		}
	}
	installed, changed, err := lemonade.Install(ctx, r.paths, r.Release, r.console)
	if changed {
		r.console.Say("Installed Lemonade %s", installed)
	}
	switch {
	case err != nil && optional && ctx.Err() == nil:
		r.console.Say("Note: going on with Lemonade %s: %v", before.Installed[0], err)
		return nil
	case err == nil && r.Upgrade && before.Version != installed:
		return r.stopOwn(ctx)
	}
	return err
}

func (r *run) stopOwn(ctx context.Context) error {
	if _, running := lemonade.Running(r.paths); !running {
		return nil
	}
	daemon, err := r.daemon(ctx)
	if err == nil {
		r.console.Say("Stopping Lemonade")
		_, err = daemon.StopLemonade(ctx)
	}
	return err
}

// checkDaemonHasKey is for an external server whose key this process has only from its environment.
func (r *run) checkDaemonHasKey(ctx context.Context) error {
	const where = "store it with `gaiad init --lemonade-url URL --api-key-stdin`, " +
		"or set LEMONADE_API_KEY wherever the daemon starts and run `gaiad restart`"
	if r.external == nil || r.external.Key == "" || r.external.Key != lemonade.EnvKey() || r.ServerKey != "" {
		return nil
	}
	daemon, err := r.daemon(ctx)
	if err != nil {
		return err
	}
	if _, err := daemon.Models(ctx, false); err != nil {
		return fault.Errorf("the server takes the key in this shell, but the running daemon cannot use the server: %v", err).Fix(where)
	}
	r.console.Say("Note: the server's key is only in LEMONADE_API_KEY, and a daemon that starts without it will be refused; %s", where)
	return nil
}
