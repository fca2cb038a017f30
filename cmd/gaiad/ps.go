package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gaiad/client"
	"gaiad/internal/plain"
)

func psCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ps",
		Short: "Show who has the model, who is waiting, and when the memory comes back",
		Long:  "Show who has the model, who is waiting, and when the memory comes back. This starts nothing, and does not count as use.",
		Args:  cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again every second until Ctrl+C; with --json, a line each time")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		view, err := glance(cmd.Context(), (*client.Client).Overview)
		switch {
		case err != nil:
			return err
		case *watch:
			return watchOverview(cmd.Context(), view, *asJSON)
		case *asJSON:
			return printJSON(view)
		}
		fmt.Print(overviewText(view))
		return nil
	}
	return cmd
}

// glance asks the running daemon one quick question.
func glance[T any](ctx context.Context, ask func(*client.Client, context.Context) (T, error)) (none T, err error) {
	ctx, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	daemon, err := client.Attach(ctx)
	if err != nil {
		return none, err
	}
	return ask(daemon, ctx)
}

// watchOverview outlasts a restart of the daemon.
func watchOverview(ctx context.Context, view client.Overview, asJSON bool) error {
	const enterScreen, leaveScreen = "\x1b[?1049h", "\x1b[?1049l"
	inPlace := !asJSON && isTerminal(os.Stdout) && allowEscapes(os.Stdout)
	if inPlace {
		fmt.Print(enterScreen)
		defer fmt.Print(leaveScreen)
	}
	var trouble error
	for ticks := time.Tick(time.Second); ctx.Err() == nil; view, trouble = glance(ctx, (*client.Client).Overview) {
		switch {
		case trouble != nil && inPlace:
			redraw(plain.Line(trouble.Error()) + "; waiting for it\n")
		case trouble != nil:
			note("gaiad: %v; waiting for it", trouble)
		case inPlace:
			redraw(overviewText(view))
		case asJSON:
			if err := json.NewEncoder(os.Stdout).Encode(view); err != nil {
				return err
			}
		default:
			fmt.Println(overviewText(view))
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	return nil
}

// redraw writes over the screen without a flicker, and stops at its foot so that the top stays in view.
func redraw(text string) {
	width, room, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 {
		width, room = 80, 24
	}
	var frame strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if room -= 1 + len([]rune(line))/width; room < 1 {
			break
		}
		frame.WriteString(line + "\x1b[K\n")
	}
	fmt.Print("\x1b[H", frame.String(), "\x1b[J")
}
