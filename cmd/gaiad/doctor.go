package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and the command that fixes it",
		Long: "Check the home, its settings, the daemon, Lemonade, the agents and what they depend on. Name each\n" +
			"root cause and its fix, and exit 1 if there is one. This needs no daemon, and changes nothing.\n" +
			"If the daemon and the model server are running, GAIA's installed agents are started and made to use the model.",
		Args: cobra.NoArgs,
	}
	examine := func(ctx context.Context, _ []string) (doctor.Report, error) {
		return doctor.Examine(ctx, a.paths, doctor.Options{TestAgents: true}), ctx.Err()
	}
	return reports(a, cmd, examine, a.printDiagnosis, func(report doctor.Report) error { return exitUnless(report.Healthy, exitFailure) })
}

func (a *app) printDiagnosis(report doctor.Report) {
	var rows table
	for _, check := range report.Checks {
		rows.row(check.Name, check.State, check.Summary)
	}
	rows.print(a)
	a.printFindings("Note", report.Notes)
	a.printFindings("Problem", report.Problems)
	if report.Healthy {
		a.say("\nNo problem was found.")
	}
}

// printFindings indents a cause's later lines, so that a quoted log cannot pass for a fix.
func (a *app) printFindings(label string, findings []doctor.Finding) {
	indent := strings.NewReplacer("\n", "\n    | ")
	for _, found := range findings {
		a.say("\n%s (%s): %s\n  Fix: %s", label, found.Check, indent.Replace(strings.TrimSpace(found.Cause)), indent.Replace(found.Fix))
	}
}
