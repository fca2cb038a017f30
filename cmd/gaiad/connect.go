package main

import (
	"context"
	"fmt"
	"os"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/packaging/service"
)

// connect returns a client of the home's daemon, starting the daemon if need be.
// A command that should start nothing uses client.Attach.
func connect(ctx context.Context) (*client.Client, error) {
	if _, _, err := startDaemon(ctx); err != nil {
		return nil, err
	}
	return client.Attach(ctx)
}

func startDaemon(ctx context.Context) (record instance.Record, launched bool, err error) {
	paths, err := home.Resolve()
	if err != nil {
		return record, false, err
	}
	program, err := os.Executable()
	if err != nil {
		return record, false, fmt.Errorf("cannot find the gaiad program: %w", err)
	}
	return instance.Start(ctx, paths, launcher(paths, program))
}

// launcher goes through the login service if the home has one. If that cannot be used, the user still gets a daemon.
func launcher(paths home.Paths, program string) instance.Launcher {
	return func(ctx context.Context) (exited <-chan error, err error) {
		installed, err := service.Find(paths)
		if installed != nil {
			if exited, err = installed.Launch(ctx); err == nil && home.Real(installed.Program()) != home.Real(program) {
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
	}
}
