package daemon

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/epoch"
	"gaiad/internal/family"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

// overview only looks. Nothing here may count as use, or an open dashboard would keep the models loaded.
func (d *daemon) overview(c *gin.Context) (client.Overview, error) {
	lemonade, err := d.lemonadeStatus(c) // first, as it can take a second
	if err != nil {
		return client.Overview{}, err
	}
	status, err := d.status(c)
	agents := d.agents.List()
	openAI, _ := d.openAIState() // faulty settings are a problem of their own
	view := client.Overview{
		Daemon: status, Lemonade: lemonade, Models: modelUses(lemonade.Embedded.Models), Outlook: outlook(lemonade),
		Slot: d.broker.Queue(), Apps: d.leases.List().Clients, Agents: d.agentUses(agents.Agents), Runs: d.relay.Runs(),
		Schedules: append([]client.DueSchedule{}, d.scheduler.Upcoming()...), OpenAI: openAI,
	}
	view.Problems = append(configProblems(d.paths), problemsIn(view)...)
	for _, cause := range agents.Problems {
		view.Problems = append(view.Problems, client.Problem{Kind: "config", Cause: cause})
	}
	return view, err
}

func modelUses(models []client.LoadedModel) []client.ModelUse {
	uses := []client.ModelUse{}
	for _, model := range models {
		uses = append(uses, client.ModelUse{LoadedModel: model, MemoryBytes: memoryOf(proc.Process{PID: model.PID})})
	}
	return uses
}

func (d *daemon) agentUses(agents []client.Agent) []client.AgentUse {
	scan := sync.OnceValues(proc.Scan)
	uses := []client.AgentUse{}
	for _, agent := range agents {
		if !agent.Installed && agent.Condition == client.AgentStopped {
			continue
		}
		use := client.AgentUse{Agent: agent}
		if agent.LogTail != "" {
			use.LogTail = d.withoutSecrets(agent.LogTail)
		}
		if agent.PID != nil {
			table, _ := scan() // without it, the memory is unknown
			members := family.Members(table, *agent.PID)
			use.UptimeSeconds = time.Since(epoch.Time(*agent.StartedAt)).Seconds()
			use.MemoryBytes, use.Processes = memoryOf(members...), len(members)
		}
		uses = append(uses, use)
	}
	return uses
}

func memoryOf(processes ...proc.Process) (total int64) {
	for _, process := range processes {
		if process.PID > 0 {
			memory, _ := process.Memory() // one that has just ended uses none
			total += memory
		}
	}
	return total
}

// outlook answers "when do I get my memory back?".
func outlook(status client.LemonadeStatus) string {
	use := status.Use
	if status.Embedded.PID == 0 || status.ExternalURL != "" {
		return ""
	}
	if len(use.HeldBy) > 0 {
		held := "held by " + strings.Join(slices.Compact(slices.Clone(use.HeldBy)), ", ")
		if use.UnloadDue {
			held += "; models unload after that"
		}
		return held
	}
	var plans []string
	if use.UnloadInSeconds != nil {
		plans = append(plans, "models unload in "+plain.Seconds(*use.UnloadInSeconds))
	}
	if use.StopInSeconds != nil {
		plans = append(plans, "it stops and frees its memory in "+plain.Seconds(*use.StopInSeconds)+" unless it is used")
	}
	if len(plans) == 0 {
		return "nothing holds it, and no idle stop is due; `gaiad lemonade stop` frees its memory"
	}
	return strings.Join(plans, "; ")
}
