package main

import (
	"context"
	"fmt"
	"os"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/home"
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
	return instance.Start(ctx, paths, instance.Spawn(paths, program))
}
