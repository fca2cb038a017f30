package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
	"gaiad/lemonade"
)

func (a *app) lemonadeStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show Lemonade's state, its models and what keeps them",
		Long:  "Show Lemonade's state, its models and what keeps them. This starts nothing, and does not count as use.",
		Args:  cobra.NoArgs,
	}
	return reports(a, cmd, func(ctx context.Context, _ []string) (client.LemonadeStatus, error) {
		return askGaiad(ctx, a, (*client.Client).LemonadeStatus, func(server *lemonade.Server) (client.LemonadeStatus, error) {
			return server.Status(ctx), nil
		})
	}, func(status client.LemonadeStatus) { lemonadeTable(status).print(a) })
}

func lemonadeTable(status client.LemonadeStatus) (rows table) {
	own := status.Embedded
	rows.optional("Config", status.ConfigError)
	if status.ExternalURL != "" {
		rows.row("In use", status.ExternalURL+", an external server that gaiad leaves alone")
	}
	rows.row("Lemonade", lemonadeState(status))
	rows.optional("Address", own.BaseURL)
	if own.State == client.LemonadeRunning {
		rows.row("Models", modelList(own.Models))
	}
	if status.Use != nil {
		rows.optional("Held by", strings.Join(status.Use.HeldBy, ", "))
	}
	rows.optional("Next", lemonadePlan(status))
	if own.LastCrash != "" {
		rows.row("Crashed", fmt.Sprintf("%s ago: %s; restarts so far: %d", elapsedSince(own.LastCrashAt), own.LastCrash, own.Restarts))
	}
	rows.optional("Failed", own.StartError)
	if len(own.Installed) > 0 {
		rows.row("Installed", strings.Join(own.Installed, ", "))
		rows.optional("Wanted", versionNote(own))
		rows.row("Backends", cmp.Or(strings.Join(own.Backends, ", "), "none"))
		rows.row("Log", own.LogPath)
	}
	return rows
}

// lemonadeState is one line about GAIA's own Lemonade.
func lemonadeState(status client.LemonadeStatus) string {
	own := status.Embedded
	switch {
	case own.State == client.LemonadeUnresponsive:
		return fmt.Sprintf("not answering (pid %d); if that lasts, run `gaiad lemonade stop`", own.PID)
	case own.PID != 0:
		return fmt.Sprintf("%s, version %s, pid %d, up %s", own.State, own.Version, own.PID, elapsedSince(own.StartedAt))
	case own.RestartInSeconds != nil:
		return "crashed; restarting in " + plain.Seconds(*own.RestartInSeconds)
	case own.State == client.LemonadeNotInstalled && status.ExternalURL == "":
		return "not installed; run `gaiad init`"
	case own.State == client.LemonadeStopped && status.ConfigError != "":
		return "stopped; it cannot start until its settings are corrected"
	case own.State == client.LemonadeStopped && status.ExternalURL == "":
		return "stopped; it starts when it is needed"
	}
	return strings.ReplaceAll(own.State, "_", " ")
}

func lemonadePlan(status client.LemonadeStatus) string {
	use := status.Use
	if status.Embedded.PID == 0 || status.ExternalURL != "" {
		return ""
	}
	if use == nil {
		return "gaiad is not running, so nothing will free its memory; run `gaiad start` or `gaiad lemonade stop`"
	}
	var plans []string
	if use.UnloadInSeconds != nil {
		plans = append(plans, "models unload in "+plain.Seconds(*use.UnloadInSeconds))
	} else if use.UnloadDue {
		plans = append(plans, "models unload once nothing holds them")
	}
	if use.StopInSeconds != nil {
		plans = append(plans, "it stops in "+plain.Seconds(*use.StopInSeconds)+" unless it is used")
	}
	return strings.Join(plans, "; ")
}

func modelList(models []client.LoadedModel) string {
	var names []string
	for _, model := range models {
		if model.Busy {
			model.Name += " (busy)"
		}
		names = append(names, model.Name)
	}
	return cmp.Or(strings.Join(names, ", "), "none loaded")
}

func elapsedSince(seconds float64) string { return plain.Duration(time.Since(clock.Time(seconds))) }

func versionNote(own client.EmbeddedStatus) string {
	return strings.TrimSuffix(own.VersionNote+"; "+own.VersionFix, "; ")
}
