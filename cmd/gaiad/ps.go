package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

func (a *app) psCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "Show the loaded models, who is using them, who is waiting, and when they will be unloaded",
		Long: "Show the loaded models, who is using them, who is waiting, and when they will be unloaded. " +
			"This starts nothing, and does not count as use.",
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again every second until Ctrl+C; with --json, a line each time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		view, err := query(cmd.Context(), (*client.Client).Overview)
		switch {
		case err != nil:
			return err
		case *watch:
			return a.watchOverview(cmd.Context(), view, *asJSON)
		case *asJSON:
			return a.printJSON(view)
		}
		fmt.Fprint(a.stdout, overviewText(view))
		return nil
	}
	return cmd
}

// query asks the running daemon one quick question.
func query[T any](ctx context.Context, ask func(*client.Client, context.Context) (T, error)) (none T, err error) {
	daemon, err := client.Attach(ctx)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return ask(daemon, ctx)
}

// suggestions is query for the Tab key. It gives up before a person would, and then has none.
func suggestions[T any](ctx context.Context, ask func(*client.Client, context.Context) (T, error)) T {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	list, _ := query(ctx, ask)
	return list
}

// watchOverview outlasts a restart of the daemon.
func (a *app) watchOverview(ctx context.Context, view client.Overview, asJSON bool) error {
	const enterScreen, leaveScreen = "\x1b[?1049h", "\x1b[?1049l"
	inPlace := !asJSON && isTerminal(a.stdout) && enableEscapes(a.stdout)
	if inPlace {
		fmt.Fprint(a.stdout, enterScreen)
		defer fmt.Fprint(a.stdout, leaveScreen)
	}
	var queryErr error
	for ctx.Err() == nil {
		switch {
		case queryErr != nil && inPlace:
			a.redraw(plain.Line(queryErr.Error()) + "; waiting for it\n")
		case queryErr != nil:
			a.note("gaiad: %v; waiting for it", queryErr)
		case inPlace:
			a.redraw(overviewText(view))
		case asJSON:
			if err := a.printJSONLine(view); err != nil {
				return err
			}
		default:
			fmt.Fprintln(a.stdout, overviewText(view))
		}
		if clock.Sleep(ctx, time.Second) == nil {
			view, queryErr = query(ctx, (*client.Client).Overview)
		}
	}
	return nil
}

// redraw writes over the screen without a flicker, and stops at its foot so that the top stays in view.
func (a *app) redraw(text string) {
	width, room, err := term.GetSize(int(a.stdout.(*os.File).Fd()))
	if err != nil || width == 0 {
		width, room = 80, 24
	}
	var frame strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		room -= 1 + len([]rune(line))/width
		if room < 1 {
			break
		}
		frame.WriteString(line + "\x1b[K\n")
	}
	fmt.Fprint(a.stdout, "\x1b[H", frame.String(), "\x1b[J")
}
