package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/packaging/service"
)

func (a *app) serviceStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the login service's state, program and settings",
		Long:  "Show the login service's state, program and settings. Exit 3 unless it is running.",
		Args:  cobra.NoArgs,
	}
	inspect := func(ctx context.Context, _ []string) (service.Status, error) {
		return service.Inspect(ctx, a.paths), nil
	}
	show := func(status service.Status) { serviceTable(status).print(a) }
	return reports(a, cmd, inspect, show, func(status service.Status) error { return exitUnless(status.State == service.Running, exitOther) })
}

func serviceTable(status service.Status) (rows table) {
	switch status.State {
	case service.NotInstalled:
		rows.row("Service", "not installed; `gaiad service install` starts gaiad at every login")
	case service.Running:
		rows.row("Service", fmt.Sprintf("running (pid %d)", status.PID))
	default:
		rows.row("Service", string(status.State))
	}
	for _, problem := range status.Problems {
		rows.row("Problem", problem)
	}
	if !status.Installed {
		return rows
	}
	if status.AtLogin && status.Linger {
		rows.row("Starts", "at boot, and runs on after logout")
	} else if status.AtLogin {
		rows.row("Starts", "at login")
	}
	rows.row("Definition", status.Definition)
	rows.optional("Program", status.Program)
	label := "Settings"
	for _, name := range slices.Sorted(maps.Keys(status.Environment)) {
		rows.row(label, name+"="+status.Environment[name])
		label = ""
	}
	if len(status.Withheld) > 0 {
		rows.row("Left out", strings.Join(status.Withheld, ", ")+" (secrets)")
	}
	return rows
}
