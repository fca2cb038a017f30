package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/custody"
	"gaiad/internal/boltdb"
	"gaiad/internal/remedy"
	"gaiad/internal/secret"
)

const noDaemonToAsk = "there is no gaiad to ask"

func (e *examination) checkAgents(context.Context) {
	if e.failedOn("config", extraSpecs) {
		e.skip("their definitions cannot be read")
		return
	}
	for _, problem := range e.agents.Broken {
		e.problem(Finding{Problem: problem})
	}
	for _, found := range e.reported("agent") {
		found.QuotesLog = true
		if !e.failedOn("agents", found.Subject) && !e.merelyAbsent(found.Subject) {
			e.problem(found)
		}
	}
	e.saw("none is installed from the hub")
	if len(e.agents.Verified) > 0 {
		e.saw("the digests of %s match", strings.Join(e.agents.Verified, ", "))
	}
}

// merelyAbsent is an agent whose only failure is that someone asked for it, and it is not installed.
func (e *examination) merelyAbsent(id string) bool {
	return slices.ContainsFunc(e.view.Agents, func(agent client.AgentUse) bool {
		return agent.ID == id && !agent.Installed && strings.Contains(agent.LastError, "gaiad hub install")
	})
}

func (e *examination) checkSlot(context.Context) {
	if e.view == nil {
		e.skip(noDaemonToAsk)
		return
	}
	holder := e.view.Slot.Active
	if holder == nil {
		e.saw("free")
		return
	}
	// A holder is not to blame for a server that hangs, and one that hangs itself has been named.
	if e.server.Embedded.State != client.LemonadeUnresponsive && !e.failedOn("agents", holder.Holder) {
		for _, found := range e.reported("slot") {
			e.problem(found)
		}
	}
	e.saw("in use, with %d waiting", len(e.view.Slot.Waiting))
}

func (e *examination) checkCache(context.Context) {
	if e.view == nil {
		e.skip(noDaemonToAsk)
		return
	}
	var modes []string
	for _, model := range e.view.Cache {
		modes = append(modes, fmt.Sprintf("saving for %s is %s: %s", model.Model, model.Mode, model.Reason))
		if model.Fix != "" {
			cause := fmt.Sprintf("%s reads each prompt again after an unload: %s", model.Model, model.Reason)
			e.note(finding(model.Model, cause, model.Fix))
		}
	}
	e.saw("%s", cmp.Or(strings.Join(modes, "; "), "no loaded model has had a request"))
}

func (e *examination) checkSchedules(ctx context.Context) {
	if e.view == nil {
		e.skip(noDaemonToAsk)
		return
	}
	clock := e.view.Daemon.Clock
	if clock.Waiting != "" {
		e.problem(finding("", clock.Waiting, "end the other program that fires them, and gaiad takes over"))
	}
	e.saw("%d pending", clock.PendingJobs)
	if clock.FailedJobs == 0 {
		return
	}
	if !e.serverWorks() || e.failed("model") {
		e.skip("they cannot run without a model")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := e.daemon.Schedules(ctx)
	if err != nil {
		e.problem(fromError(err))
	}
	for _, schedule := range list.Schedules {
		if schedule.FailedRuns == 0 || schedule.State == client.ScheduleInvalid || e.failedOn("agents", schedule.Agent) {
			continue
		}
		found := finding(schedule.Name, fmt.Sprintf("the last run of schedule %q failed: %s", schedule.Name, secret.Mask(schedule.LastError)),
			"fix that, then "+run("gaiad schedule run -- "+remedy.Quote(schedule.Name)))
		found.QuotesLog = true
		if schedule.State == client.ScheduleEnabled {
			e.problem(found)
		} else {
			e.note(found)
		}
	}
}

// checkCustody asks the daemon only if the file is in use or looks damaged: a first use can import and back up.
func (e *examination) checkCustody(ctx context.Context) {
	err := custody.VerifyFile(ctx, e.paths)
	if errors.Is(err, boltdb.ErrInUse) && e.daemon == nil && !e.daemonDown() {
		e.skip("the daemon has the store open")
		return
	}
	// A file that looks missing may be one that the daemon has open, and writes back.
	if err != nil && e.daemon != nil {
		var summary client.CustodySummary
		summary, err = e.daemon.VerifyCustody(ctx)
		if summary.Warning != "" {
			e.note(finding("", summary.Warning, "see `gaiad custody verify`"))
		}
	}
	if err != nil {
		e.problem(fromError(err))
	}
	e.saw("no damage")
}
