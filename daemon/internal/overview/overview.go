// Package overview is the one account of what the daemon is doing, which status, ps, doctor, the
// dashboard and the metrics all read. It only looks: nothing here may count as use, or an open
// dashboard would keep the models loaded.
package overview

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/daemon/gateway"
	"gaiad/daemon/models"
	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/secret"
	"gaiad/internal/textfile"
	"gaiad/leases"
	"gaiad/lemonade"
	"gaiad/relay"
	"gaiad/scheduler"
	"gaiad/sidecars"
)

// Parts are what a Reporter reads.
type Parts struct {
	Paths     home.Paths
	Record    instance.Record
	Events    *events.Journal
	Draining  func() bool
	Broker    *broker.Broker
	Agents    *sidecars.Supervisor
	Relay     *relay.Relay
	Lemonade  *lemonade.Server
	Leases    *leases.Registry
	Scheduler *scheduler.Scheduler
	Gateway   *gateway.Gateway
	Port      *gateway.Port
	Models    *models.Manager
}

// Reporter is safe for concurrent use.
type Reporter struct {
	Parts
	started time.Time
}

// New counts the daemon's uptime from now.
func New(parts Parts) *Reporter {
	return &Reporter{Parts: parts, started: time.Now()}
}

// Status must not wait on a lock, a disk or a child: clients end a daemon that is slow to answer it.
func (r *Reporter) Status() client.Status {
	status := client.Status{
		Service: r.Record.Service, APIVersion: r.Record.APIVersion, Version: build.Version,
		PID: r.Record.PID, Port: r.Record.Port, Host: r.Record.Host,
		StartedAt: r.Record.StartedAt, UptimeSeconds: time.Since(r.started).Seconds(),
		Clock: r.Scheduler.Clock(), RelayedTurns: r.Relay.Streams(), Restarting: r.Draining(),
		Pause: r.Models.Paused(), LowBattery: r.Models.LowBattery(),
	}
	if limit, err := r.Relay.IdleLimit(); err != nil {
		status.AgentReadTimeoutError = err.Error()
	} else {
		status.AgentReadTimeout = client.Limit(limit)
	}
	return status
}

// LemonadeStatus describes the model server, and what keeps it.
func (r *Reporter) LemonadeStatus(ctx context.Context) client.LemonadeStatus {
	status := r.Lemonade.Status(ctx)
	status.Use = new(r.Leases.Use())
	if status.Embedded.PID == 0 || status.ExternalURL != "" {
		status.Use.UnloadInSeconds, status.Use.StopInSeconds = nil, nil // the rules' last reading may be older
	}
	return status
}

// Overview describes every part, and what is wrong. It does not ask the model server for a list that is younger than maxAge.
func (r *Reporter) Overview(ctx context.Context, maxAge time.Duration) client.Overview {
	server := r.LemonadeStatus(ctx) // first, as it can take a second
	openAI, _ := r.Port.State()     // faulty settings are a problem of their own
	view := client.Overview{
		Daemon: r.Status(), Lemonade: server, Outlook: outlook(server),
		Slot: r.Broker.Queue(), Apps: r.Leases.List().Clients, Agents: r.agentUses(r.Agents.List().Agents), Runs: r.Runs(),
		Schedules: append([]client.DueSchedule{}, r.Scheduler.Upcoming()...), OpenAI: openAI, Usage: r.Gateway.Usage(),
	}
	view.Cache = r.Models.Cache.Models()
	view.ScheduleResults, view.ScheduleCount = r.ScheduleResults(0)
	modelProblems := append(r.addModels(ctx, &view, maxAge), r.addServers(ctx, &view, maxAge)...)
	view.Problems = slices.Concat(problem.InSettings(r.Paths), modelProblems,
		problemsIn(view), r.partProblems(), r.Agents.DefinitionProblems())
	view.Problems = append([]client.Problem{}, view.Problems...)
	return view
}

// Runs lists the agents' runs and the OpenAI port's requests, oldest first.
func (r *Reporter) Runs() []client.Run {
	runs := append(r.Relay.Runs(), slices.Concat(r.Gateway.Runs(), r.Broker.Leases())...)
	slices.SortStableFunc(runs, func(a, b client.Run) int { return cmp.Compare(b.RunningSeconds, a.RunningSeconds) })
	return runs
}

// partProblems are the failures that parts remember, of which the overview's other fields have only the text.
func (r *Reporter) partProblems() (problems []client.Problem) {
	if _, err := r.Relay.IdleLimit(); err != nil {
		problems = append(problems, problem.From("config", "", err))
	}
	for _, err := range r.Port.Problems() {
		problems = append(problems, problem.From("openai", "", err))
	}
	return problems
}

// WithoutSecrets masks text that a child wrote. The tokens of the daemon and its agents are known by their shape.
func (r *Reporter) WithoutSecrets(text string) string { return r.masker().Mask(text) }

func (r *Reporter) masker() *secret.Masker {
	var server lemonade.State
	_ = textfile.ReadJSON(lemonade.StatePath(r.Paths), &server) // there is none unless Lemonade runs
	var masker secret.Masker
	masker.Add(server.APIKey)
	masker.AddEnviron(os.Environ())
	return &masker
}

// ScheduleResults skips the first so many. It masks the errors, which can quote an agent.
func (r *Reporter) ScheduleResults(skip int) (results []client.ScheduleResult, total int) {
	masker := sync.OnceValue(r.masker)
	mask := func(text *string) {
		if *text != "" {
			*text = masker().Mask(*text)
		}
	}
	results, total = r.Scheduler.Results(skip)
	for i := range results {
		mask(&results[i].Error)
		mask(&results[i].Undelivered)
		for j := range results[i].Notes {
			mask(&results[i].Notes[j])
		}
		for j := range results[i].Runs {
			mask(&results[i].Runs[j].Error)
		}
	}
	return results, total
}

func (r *Reporter) agentUses(agents []client.Agent) []client.AgentUse {
	scan := sync.OnceValues(proc.Scan)
	uses := []client.AgentUse{}
	for _, agent := range agents {
		if !agent.Installed && agent.Condition == client.AgentStopped {
			continue
		}
		use := client.AgentUse{Agent: agent}
		if agent.LogTail != "" {
			use.LogTail = r.WithoutSecrets(agent.LogTail)
		}
		if agent.PID != nil {
			table, _ := scan() // without it, the memory is unknown
			members := proctree.Members(table, *agent.PID)
			use.UptimeSeconds = time.Since(clock.Time(*agent.StartedAt)).Seconds()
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
