package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func (a *app) runsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "runs", Short: "List the agents' runs and the OpenAI port's requests", Args: cobra.NoArgs}
	return reports(a, cmd, fromRunning((*client.Client).Runs), func(list client.Runs) {
		if len(list.Runs) == 0 {
			a.note("No run is in flight.")
		} else {
			runTable(list.Runs).print(a)
		}
	})
}

func runTable(runs []client.Run) table {
	rows := table{{"RUN", "AGENT", "FOR", "LAST HEARD", "REPLY", "RUN_ID"}}
	for _, run := range runs {
		heard := "not yet"
		if run.SilentSeconds != nil {
			heard = plain.Seconds(*run.SilentSeconds) + " ago"
		}
		agent := run.Agent
		if run.Client != "" {
			agent += " for " + run.Client
		}
		if r := run.Reading; r != nil && r.Done < r.Total {
			heard = fmt.Sprintf("reading, %d of %d", r.Done, r.Total)
		}
		reply := plain.Bytes(run.Bytes)
		if r := run.Reading; r != nil {
			reply += fmt.Sprintf(", %d of %d prompt tokens reused", r.Reused, r.Total)
		}
		if run.Waiting {
			heard = "in the queue"
		}
		rows.row(run.ID, agent, plain.Seconds(run.RunningSeconds), heard, reply, plain.Cut(cmp.Or(run.RunID, "-"), 40))
	}
	return rows
}
