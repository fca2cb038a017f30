package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/client"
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
		err := a.checkAgent(cmd.Context(), args[0], func(finding conformance.Finding) {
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

func (a *app) checkAgent(ctx context.Context, id string, report func(conformance.Finding)) error {
	ctx, cancel := context.WithTimeout(ctx, ensureLimit)
	defer cancel()
	daemon, err := a.connect(ctx)
	if err != nil {
		return err
	}
	list, err := daemon.Agents(ctx)
	if err != nil {
		return err
	}
	wasStopped := slices.ContainsFunc(list.Agents, func(agent client.Agent) bool {
		return agent.ID == id && (agent.Condition == client.AgentStopped || agent.Condition == client.AgentFailed)
	})

	const starts = "it starts and passes the handshake"
	agent, err := daemon.EnsureAgent(ctx, id, client.EnsureRequest{})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusBadGateway {
		report(conformance.Finding{Check: starts, Result: conformance.Fail, Detail: refusal.Detail})
		return nil
	}
	if err != nil {
		return err
	}
	report(conformance.Finding{Check: starts, Result: conformance.Pass})
	for finding := range conformance.Check(ctx, agent) {
		report(finding)
	}
	if wasStopped { // so that the next check runs the code as it is by then
		err = a.stopIfRunning(context.WithoutCancel(ctx), id)
	}
	return errors.Join(ctx.Err(), err)
}
