package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gaiad/daemon"
	"gaiad/daemon/models"
	"gaiad/lemonade"
	"gaiad/packaging/service"
	"gaiad/packaging/shim"
	"gaiad/packaging/uninstall"
)

// InstallService writes the login service, calls written, and hands the daemon over to it.
func (h Home) InstallService(ctx context.Context, planned *service.Service, linger bool, written func()) (started Started, err error) {
	if err := cmp.Or(planned.Check(), daemon.CheckEnvironment(h.Paths)); err != nil {
		return started, err
	}
	if linger {
		if err := service.Linger(ctx); err != nil {
			return started, err
		}
	}
	changed, err := planned.Install(ctx)
	if err != nil {
		return started, err
	}
	written()
	if changed || service.Inspect(ctx, h.Paths).State != service.Running {
		started, err = h.Restart(ctx, DefaultDrain)
	} else {
		started, err = h.Start(ctx)
	}
	if err != nil {
		return started, err
	}
	if status := service.Inspect(ctx, h.Paths); len(status.Errors) > 0 {
		return started, fmt.Errorf("the service is installed, but %w", status.Errors[0])
	}
	return started, nil
}

// Removed is what an uninstall did, or in a dry run would do.
type Removed struct {
	Stopped *Stopped // nil if there was nothing to stop
	Paths   []string
	Lingers bool // systemd still runs the user's services after logout
}

// UninstallService stops the login service and removes it. A daemon that runs outside it is left running.
func (h Home) UninstallService(ctx context.Context) (removed Removed, err error) {
	status := service.Inspect(ctx, h.Paths)
	removed, err = h.stopIf(ctx, status, status.State == service.Running)
	if err == nil {
		removed.Paths, err = service.Uninstall(ctx, h.Paths, false)
	}
	return removed, err
}

// Uninstall stops gaiad, and removes its login service, shims and model options, and with purge its own state.
func (h Home) Uninstall(ctx context.Context, purge, dryRun bool) (removed Removed, err error) {
	if !dryRun {
		removed, err = h.stopIf(ctx, service.Inspect(ctx, h.Paths), uninstall.GaiadRuns(h.Paths))
		if err != nil {
			return removed, err
		}
	}
	definitions, serviceErr := service.Uninstall(ctx, h.Paths, dryRun)
	shims, shimErr := shim.RemoveAll(h.Paths, dryRun)
	removed.Paths = slices.Concat(definitions, shims)
	changed, optionsErr := models.TakeBackOptions(ctx, h.Paths, dryRun)
	if changed && optionsErr == nil {
		removed.Paths = append(removed.Paths, "gaiad's options from "+lemonade.SavedOptionsPath(h.Paths))
	}
	if !dryRun {
		optionsErr = errors.Join(optionsErr, lemonade.TakeBackSeatFolder(h.Paths))
	}
	// After a failure the state stays, since it records what is still installed.
	if err := errors.Join(serviceErr, shimErr, optionsErr); err != nil || !purge {
		return removed, err
	}
	take := uninstall.Purge
	if dryRun {
		take = uninstall.State
	}
	state, err := take(h.Paths)
	removed.Paths = append(removed.Paths, slices.DeleteFunc(state, func(path string) bool { return slices.Contains(removed.Paths, path) })...)
	return removed, err
}

// stopIf also stops a service that is between one daemon and the next.
func (h Home) stopIf(ctx context.Context, status service.Status, running bool) (Removed, error) {
	removed := Removed{Lingers: status.Linger}
	if !running && status.State != service.Restarting {
		return removed, nil
	}
	stopped, err := h.Stop(ctx)
	if err == nil {
		removed.Stopped = &stopped
	}
	return removed, err
}
