package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/build"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

// queryTimeout bounds a command that only looks.
const queryTimeout = 10 * time.Second

// statusReport is the daemon's own status, and what else `gaiad status` shows.
type statusReport struct {
	Running bool `json:"running"`
	*client.Status
	URL         string         `json:"url,omitempty"`
	Home        string         `json:"home"`
	ModelServer string         `json:"model_server,omitempty"`
	Agents      []client.Agent `json:"agents,omitempty"`
	Problems    []string       `json:"problems,omitempty"`
	Next        string         `json:"next"`
}

// statusCommand exits with notRunning when there is no daemon: 3 as systemctl does, or 0 as GAIA does.
func (a *app) statusCommand(notRunning int) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the daemon, the model server and the agents",
		Long:  fmt.Sprintf("Show the daemon, the model server and the agents. Exit %d when the daemon is not running.", notRunning),
		Args:  cobra.NoArgs,
	}
	return reports(a, cmd, a.gatherStatus, a.printStatus, func(report statusReport) error { return exitUnless(report.Running, notRunning) })
}

func (a *app) gatherStatus(ctx context.Context, _ []string) (statusReport, error) {
	report := statusReport{Home: a.paths.Root, Next: "gaiad start"}
	if _, err := settings.Load(a.paths.Settings()); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	daemon, err := client.Attach(ctx)
	if errors.Is(err, client.ErrNotRunning) {
		return report, nil
	}
	if err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	status, statusErr := daemon.Status(ctx)
	agents, agentsErr := daemon.Agents(ctx)
	report.Running, report.Status, report.URL, report.Agents = true, &status, loopback.URL(status.Port), agents.Agents
	report.Next, report.ModelServer = `gaiad ask "a question"`, "unknown"
	if view, err := daemon.Overview(ctx); err == nil { // GAIA's own daemon has none
		report.addOverview(view)
	}
	if status.Version != "" && status.Version != build.Version {
		report.Problems = append(report.Problems, "this binary is gaiad "+build.Version+"; run `gaiad restart` to switch to it")
	}
	return report, cmp.Or(statusErr, agentsErr)
}

func (r *statusReport) addOverview(view client.Overview) {
	r.Problems = nil // the overview has those of the settings too
	for _, problem := range view.Problems {
		r.Problems = append(r.Problems, strings.TrimSuffix(problem.Cause+"; "+problem.Fix, "; "))
	}
	own := view.Lemonade.Embedded
	switch {
	case view.Lemonade.ConfigError != "":
	case view.Lemonade.ExternalURL != "":
		r.ModelServer = externalState(view)
	case own.State == client.LemonadeNotInstalled:
		r.ModelServer, r.Next = "none", "gaiad init, or set LEMONADE_BASE_URL and run gaiad restart"
	default:
		r.ModelServer = "Lemonade, " + lemonadeState(view.Lemonade)
	}
	if own.Restarts > 0 || own.State == client.LemonadeRestarting {
		r.ModelServer += fmt.Sprintf(", restarts after a crash: %d", own.Restarts)
	}
	if view.External != nil && view.External.State == "down" {
		r.Next = "gaiad doctor"
	}
}

func (a *app) printStatus(r statusReport) {
	if !r.Running {
		a.say("gaiad is not running (home %s)", r.Home)
	} else {
		name, state := "gaiad "+r.Version, "running"
		if r.Version == "" {
			name = "GAIA's own daemon"
		}
		if r.Restarting {
			state = "finishing its work before a restart"
		}
		a.say("%s is %s: pid %d, port %d, uptime %s, API %s\n", name, state, r.PID, r.Port, plain.Seconds(r.UptimeSeconds), r.APIVersion)
		append(table{{"URL:", r.URL}, {"Home:", r.Home}, {"Model server:", r.ModelServer}}, deferralRows(*r.Status, ":")...).print(a)
		a.say("")
		a.printAgents(r.Agents)
	}
	a.say("")
	for _, problem := range r.Problems {
		a.say("Problem: %s", problem)
	}
	a.say("Next: %s", r.Next)
}
