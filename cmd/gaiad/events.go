package main

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/clock"
)

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "events", Short: "Show what has changed, and why", Args: cobra.NoArgs}
	levels := []string{"routine", "info", "warning"}
	var request client.EventsRequest
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, "keep showing new events until Ctrl+C, across restarts")
	cmd.Flags().StringVar(&request.Level, "level", "routine", "the lowest `level` to show: routine, info or warning")
	count := cmd.Flags().UintP("lines", "n", 100, "how many past events to show")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, an event a line")
	_ = cmd.RegisterFlagCompletionFunc("level", cobra.FixedCompletions(levels, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !slices.Contains(levels, request.Level) {
			return usageError("--level must be routine, info or warning, not %q", request.Level)
		}
		daemon, err := client.Attach(cmd.Context())
		if err != nil {
			return err
		}
		request.Last = new(int(min(*count, math.MaxInt32)))
		feed := eventFeed{app: a, daemon: daemon, request: request, asJSON: *asJSON}
		if request.Follow {
			return feed.follow(cmd.Context())
		}
		return feed.print(cmd.Context())
	}
	return cmd
}

// eventFeed prints events, and remembers how far it has got.
type eventFeed struct {
	*app
	daemon  *client.Client
	request client.EventsRequest
	asJSON  bool
	waiting bool // the user has been told so
}

func (f *eventFeed) print(ctx context.Context) error {
	for event, err := range f.daemon.Events(ctx, f.request) {
		if err != nil {
			return err
		}
		f.request.After, f.waiting = event.ID, false
		if !f.asJSON {
			f.say("%s  %-7s  %-19s  %s", event.Time.Local().Format(time.DateTime), event.Level, event.Kind, event.Message)
		} else if err := f.printJSONLine(event); err != nil {
			return err
		}
	}
	return nil
}

func (f *eventFeed) follow(ctx context.Context) error {
	for {
		refusal, _ := errors.AsType[*client.Error](f.print(ctx))
		if refusal != nil && !refusal.Temporary && refusal.Status != http.StatusUnauthorized {
			return refusal
		}
		if !f.waiting && ctx.Err() == nil {
			f.note("Waiting for gaiad to come back...")
		}
		f.request.Last, f.waiting = nil, true
		if clock.Sleep(ctx, 250*time.Millisecond) != nil {
			return nil //nolint:nilerr // that is how it is told to end
		}
	}
}
