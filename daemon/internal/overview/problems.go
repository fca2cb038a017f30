package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
)

// The seconds for which a holder may keep others waiting before it is named as a problem.
const (
	idleHolderLimit    = 10  // while Lemonade does no work
	workingHolderLimit = 300 // while it does, or might
)

// namedSchedules is the most failing schedules that are each a problem. They often share a cause.
const namedSchedules = 3

// steadyAgent is the uptime, in seconds, after which earlier crashes are history.
const steadyAgent = 60

// problemsIn reads an overview as a person would.
func problemsIn(view client.Overview) []client.Problem {
	found := []client.Problem{slotProblem(view), lemonadeProblem(view.Lemonade.Embedded)}
	for _, agent := range view.Agents {
		found = append(found, agentProblem(agent))
	}
	found = append(found, client.Problem{Kind: "schedule", Cause: view.Daemon.Clock.Waiting})
	found = append(found, scheduleProblems(view.ScheduleResults)...)
	return slices.DeleteFunc(found, func(problem client.Problem) bool { return problem.Cause == "" })
}

// scheduleProblems leaves out the failed run of a schedule that is paused or done, as it will not fail again.
func scheduleProblems(schedules []client.ScheduleResult) (found []client.Problem) {
	for _, schedule := range schedules {
		problem := client.Problem{Kind: "schedule", Subject: schedule.Name}
		switch {
		case schedule.State == client.ScheduleInvalid:
			problem.Cause, problem.Fix = fmt.Sprintf("schedule %q cannot run: %s", schedule.Name, schedule.Error), "correct or remove it"
		case schedule.State == client.ScheduleEnabled && schedule.FailedRuns > 0:
			problem.Cause = fmt.Sprintf("the last run of schedule %q failed: %s", schedule.Name, schedule.Error)
			problem.Fix = "fix that, then run `gaiad schedule run -- " + remedy.Quote(schedule.Name) + "`"
		case schedule.State != client.SchedulePaused && schedule.Undelivered != "":
			problem.Cause = fmt.Sprintf("the answer of schedule %q has not been delivered: %s", schedule.Name, schedule.Undelivered)
			problem.Fix = "fix that; `gaiad schedule history -- " + remedy.Quote(schedule.Name) + "` has the answer"
		default:
			continue
		}
		if len(found) == namedSchedules {
			return append(found, client.Problem{Kind: "schedule", Cause: "more schedules are failing", Fix: "see `gaiad schedule list`"})
		}
		found = append(found, problem)
	}
	return found
}

func slotProblem(view client.Overview) (none client.Problem) {
	holder, waited, waiting := view.Slot.Active, 0.0, 0
	for _, waiter := range view.Slot.Waiting {
		if !waiter.WaitsFor.IsDeferral() {
			waited, waiting = max(waited, waiter.WaitedSeconds), waiting+1
		}
	}
	limit, evidence := float64(idleHolderLimit), ", and no model is working"
	if holder != nil && mayBeWorking(view.Lemonade, holder.Model) {
		limit, evidence = workingHolderLimit, ""
	}
	if holder == nil || min(holder.HeldForSeconds, waited) < limit {
		return none
	}
	who, command := cmp.Or(holder.Name, holder.Holder), "gaiad restart --now"
	holding := func(run client.Run) bool {
		return run.Agent == holder.Holder && run.Model == holder.Model && !run.Waiting
	}
	if i := slices.IndexFunc(view.Runs, holding); i >= 0 {
		command = "gaiad cancel " + view.Runs[i].ID
	} else if holder.Holder != models.HostHolder {
		command = "gaiad stop-agent " + holder.Holder
	} else if holder.PID != 0 && holder.PID != view.Daemon.PID {
		command = remedy.Kill(holder.PID)
	}
	return client.Problem{
		Kind: "slot", Subject: who,
		Cause: fmt.Sprintf("%s may be stuck: it has held the model slot for %s with %d waiting%s",
			who, plain.Seconds(holder.HeldForSeconds), waiting, evidence),
		Fix: "free the slot with `" + command + "`",
	}
}

// mayBeWorking allows for a load or a download of the wanted model, which Lemonade does not report.
func mayBeWorking(status client.LemonadeStatus, wanted string) bool {
	own := status.Embedded
	loaded := slices.ContainsFunc(own.Models, func(model client.LoadedModel) bool { return modelid.Same(model.Name, wanted) })
	return status.ExternalURL != "" || own.State == client.LemonadeBusy || own.State == client.LemonadeStarting ||
		(own.State == client.LemonadeRunning && !loaded) ||
		slices.ContainsFunc(own.Models, func(model client.LoadedModel) bool { return model.Busy })
}

func lemonadeProblem(own client.EmbeddedStatus) client.Problem {
	problem := client.Problem{Kind: "lemonade", Cause: own.StartError, Fix: "fix that, then run `gaiad lemonade start`"}
	switch own.State {
	case client.LemonadeUnresponsive:
		problem.Cause, problem.Fix = "Lemonade is not answering", "if that lasts, run `gaiad lemonade stop`"
	case client.LemonadeRestarting:
		problem.Cause, problem.Fix = "Lemonade crashed: "+own.LastCrash, "read "+own.LogPath
	}
	return problem
}

func agentProblem(agent client.AgentUse) (none client.Problem) {
	id := agent.ID
	var what string
	switch {
	case agent.Condition == client.AgentUnresponsive:
		return client.Problem{
			Kind: "agent", Subject: id, Cause: id + " is alive but does not answer its health check",
			Fix: "run `gaiad stop-agent " + id + "`, then `gaiad start-agent " + id + "`",
		}
	case agent.Condition == client.AgentFailed && agent.Restarts == 0:
		what = "did not start"
	case agent.Condition == client.AgentFailed:
		what = fmt.Sprintf("kept crashing, and is left stopped after %d restarts", agent.Restarts)
	case agent.Condition == client.AgentRestarting && agent.Restarts == 0:
		what = "crashed, and is restarting"
	case agent.Condition == client.AgentRestarting,
		agent.Condition != client.AgentStopped && agent.Restarts > 1 && agent.UptimeSeconds < steadyAgent:
		what = fmt.Sprintf("keeps crashing (restarts: %d)", agent.Restarts)
	default:
		return none
	}
	cause := strings.TrimSuffix(id+" "+what+": "+agent.LastError, ": ")
	if agent.LogTail != "" {
		cause += "; its log ends: " + plain.Cut(agent.LogTail[strings.LastIndexByte(agent.LogTail, '\n')+1:], 200)
	}
	return client.Problem{
		Kind: "agent", Subject: id, Cause: cause, LogTail: agent.LogTail,
		Fix: "see why with `gaiad logs --agent " + id + "`, then run `gaiad start-agent " + id + "`",
	}
}
