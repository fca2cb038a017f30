package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"gaiad/client"
)

// source gets a command's result.
type source[T any] func(ctx context.Context, args []string) (T, error)

// reports has a command print its result: as JSON with --json, and otherwise by show. A verdict can then still fail the command.
func reports[T any](a *app, cmd *cobra.Command, get source[T], show func(T), verdicts ...func(T) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := get(cmd.Context(), args)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = a.printJSON(result)
		default:
			show(result)
		}
		for _, verdict := range verdicts {
			err = cmp.Or(err, verdict(result))
		}
		return err
	}
	return cmd
}

// exitUnless is the verdict on a result that has said for itself what is wrong.
func exitUnless(fine bool, code int) error {
	if fine {
		return nil
	}
	return exitError{code: code}
}

// fromDaemon starts the daemon if need be, and asks it.
func fromDaemon[T any](a *app, ask func(ctx context.Context, daemon *client.Client, args []string) (T, error)) source[T] {
	return func(ctx context.Context, args []string) (none T, err error) {
		daemon, err := a.connect(ctx)
		if err != nil {
			return none, err
		}
		return ask(ctx, daemon, args)
	}
}

// fromCall is fromDaemon for a method of the client that takes no argument.
func fromCall[T any](a *app, call func(*client.Client, context.Context) (T, error)) source[T] {
	return fromDaemon(a, func(ctx context.Context, daemon *client.Client, _ []string) (T, error) { return call(daemon, ctx) })
}

// fromRunning is fromCall for a quick question that starts no daemon.
func fromRunning[T any](call func(*client.Client, context.Context) (T, error)) source[T] {
	return func(ctx context.Context, _ []string) (T, error) { return query(ctx, call) }
}
