// Package launch starts a home's daemon: through its login service if it has one, or else directly.
// The commands and client.Start share it.
package launch

import (
	"context"

	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/packaging/service"
)

// Note tells a person something that they did not ask for.
type Note func(format string, args ...any)

// Start returns the home's daemon, and whether this call launched it. program is a gaiad binary.
// If the login service cannot be used, the user still gets a daemon.
func Start(ctx context.Context, paths home.Paths, program string, note Note) (record instance.Record, launched bool, err error) {
	return instance.Start(ctx, paths, func(ctx context.Context) (<-chan error, error) {
		installed, err := service.Find(paths)
		if installed != nil {
			var exited <-chan error
			exited, err = installed.Launch(ctx)
			if err == nil && home.Real(installed.Program()) != home.Real(program) {
				note("The login service runs %s. To have it run this binary, run `gaiad service install`.", installed.Program())
			}
			if err == nil || ctx.Err() != nil {
				return exited, err
			}
		}
		if err != nil {
			note("Starting gaiad outside the login service, which cannot be used: %v", err)
		}
		return instance.Spawn(paths, program)(ctx)
	})
}
