package main

import (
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
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		status := service.Inspect(cmd.Context(), a.paths)
		if *asJSON {
			err = a.printJSON(status)
		} else {
			serviceTable(status).print(a)
		}
		if err == nil && status.State != service.Running {
			return exitError{code: exitOther}
		}
		return err
	}
	return cmd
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
	if status.Program != "" {
		rows.row("Program", status.Program)
	}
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
