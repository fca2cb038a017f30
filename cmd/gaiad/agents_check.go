package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"gaiad/sidecars/conformance"
)

type checkReport struct {
	AgentID  string                `json:"agent_id"`
	Passed   bool                  `json:"passed"`
	Findings []conformance.Finding `json:"findings"`
}

func (a *app) checkAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check ID", Short: "Check that an agent serves what GAIA's clients expect",
		Long: "Check that an agent serves what GAIA's clients expect. It is asked one short question.\n" +
			"An agent that was not running is stopped again afterwards. Exit 1 if a check fails.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, failed := checkReport{AgentID: args[0]}, 0
		err := a.lifecycle().CheckAgent(cmd.Context(), args[0], func(finding conformance.Finding) {
			report.Findings = append(report.Findings, finding)
			if finding.Result == conformance.Fail {
				failed++
			}
			if !*asJSON {
				a.printFinding(finding)
			}
		})
		report.Passed = failed == 0
		if err == nil && *asJSON {
			err = a.printJSON(report)
		}
		if err == nil && failed > 0 {
			err = fmt.Errorf("%s failed %d of %d checks; its own account is in `gaiad logs --agent %[1]s`", args[0], failed, len(report.Findings))
		}
		return err
	}
	return cmd
}

func (a *app) printFinding(finding conformance.Finding) {
	a.say("%-4s  %s", finding.Result, finding.Check)
	if finding.Detail != "" {
		a.say("      %s", finding.Detail)
	}
}
