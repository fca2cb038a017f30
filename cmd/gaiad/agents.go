package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
)

func (a *app) agentsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "agents", Short: "List the agents", Args: cobra.NoArgs}
	cmd.AddCommand(a.addAgentCommand(), a.removeAgentCommand(), a.checkAgentCommand())
	return reports(a, cmd, fromRunning((*client.Client).Agents), func(list client.Agents) {
		a.printAgents(list.Agents)
		for _, problem := range list.Problems {
			a.note("gaiad: %s", problem)
		}
	})
}

func (a *app) printAgents(agents []client.Agent) {
	rows := table{{"AGENT", "STATE", "MODE", "PID", "PORT", "CONTRACT", "NOTE"}}
	for _, agent := range agents {
		rows.row(agent.ID, cmp.Or(string(agent.Condition), agent.State), orDash(agent.Mode), orDash(agent.PID),
			orDash(agent.Port), orDash(agent.APIVersion), noteOn(agent))
	}
	rows.print(a)
	for _, agent := range agents {
		if agent.Condition == client.AgentFailed || agent.Condition == client.AgentRestarting {
			a.printFailure(agent)
		}
	}
}

func noteOn(agent client.Agent) string {
	var notes []string
	if agent.DevSourceDir != nil {
		notes = append(notes, "from "+*agent.DevSourceDir)
	} else if !agent.Installed && agent.Condition != "" {
		notes = append(notes, "not installed")
	}
	if agent.Restarts > 0 {
		notes = append(notes, "restarts: "+strconv.Itoa(agent.Restarts))
	}
	return strings.Join(notes, ", ")
}

func (a *app) printFailure(agent client.Agent) {
	if agent.LastError != "" {
		a.say("\n%s: %s", agent.ID, agent.LastError)
	}
	if agent.LogTail != "" {
		lines := strings.Split(agent.LogTail, "\n")
		a.say("  %s", strings.Join(lines[max(0, len(lines)-5):], "\n  "))
		a.say("See `gaiad logs --agent %s`. `gaiad start-agent %s` tries again.", agent.ID, agent.ID)
	}
}

func orDash[T any](value *T) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprint(*value)
}

// completeAgent offers the ids that the running daemon knows.
func (a *app) completeAgent(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	list := suggestions(cmd.Context(), (*client.Client).Agents)
	for _, agent := range list.Agents {
		ids = append(ids, agent.ID)
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
