package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
)

// screenRows is the most rows that a list gets. --json has them all.
const screenRows = 8

// overviewText is one screen, with what is wrong at the top and empty lists left out.
func overviewText(view client.Overview) string {
	var problems strings.Builder
	for _, problem := range view.Problems {
		problems.WriteString("Problem: " + plain.Line(problem.Cause) + "\n")
		if problem.Fix != "" {
			problems.WriteString("    Fix: " + plain.Line(problem.Fix) + "\n")
		}
	}
	sections := []string{problems.String(), summaryTable(view).String()}
	for _, list := range []table{
		modelUseTable(view), serverTable(view.Servers), downloadTable(view.Downloads),
		slotTable(view.Slot), appTable(view.Apps), agentUseTable(view.Agents), runTable(withoutLeases(view.Runs)), scheduleResultTable(view),
		usageTable(view.Usage), cachedModelTable(view.Cache),
	} {
		if more := len(list) - 1 - screenRows; more > 0 {
			sections = append(sections, fmt.Sprintf("%sand %d more\n", list[:1+screenRows], more))
		} else if len(list) > 1 {
			sections = append(sections, list.String())
		}
	}
	return strings.Join(slices.DeleteFunc(sections, func(text string) bool { return text == "" }), "\n")
}

func summaryTable(view client.Overview) (rows table) {
	daemon := fmt.Sprintf("version %s, pid %d, up %s", view.Daemon.Version, view.Daemon.PID, plain.Seconds(view.Daemon.UptimeSeconds))
	if view.Daemon.Restarting {
		daemon += ", finishing its work before a restart"
	}
	rows.row("gaiad", daemon)
	rows = append(rows, deferralRows(view.Daemon, "")...)
	if view.Lemonade.ExternalURL != "" {
		rows.row("Server", externalState(view))
	} else {
		rows.row("Lemonade", lemonadeState(view.Lemonade))
	}
	if view.Outlook != "" {
		rows.row("", view.Outlook)
	}
	if holder := view.Slot.Active; holder != nil {
		who := cmp.Or(holder.Name, holder.Holder)
		if others := len(view.Slot.Holders) - 1; others > 0 {
			who += fmt.Sprintf(" and %d more", others)
		}
		rows.row("Slot", fmt.Sprintf("held by %s, %d waiting", who, len(view.Slot.Waiting)))
	} else if waiting := len(view.Slot.Waiting); waiting > 0 {
		rows.row("Slot", fmt.Sprintf("free, %d waiting", waiting))
	} else {
		rows.row("Slot", "free")
	}
	if port := view.OpenAI; port.Listening {
		rows.row("OpenAI", fmt.Sprintf("%s, open requests: %d", port.BaseURL, port.OpenRequests))
	}
	if view.OpenAI.OllamaURL != "" {
		rows.row("Ollama", view.OpenAI.OllamaURL+", served by gaiad")
	}
	return rows
}

func externalState(view client.Overview) string {
	text := "external, at " + view.Lemonade.ExternalURL
	if view.External == nil { // an older daemon does not say
		return text
	}
	text += ", " + string(view.External.State)
	if view.Downloaded != nil {
		text += fmt.Sprintf(", models: %d", len(view.Downloaded))
	}
	return text
}

// modelUseTable lists the models that are loaded, loading or kept, and all those of an external server.
func modelUseTable(view client.Overview) table {
	rows := table{{"MODEL", "TYPE", "DEVICE", "CONTEXT", "MEMORY", "STATE", "UNLOAD IN"}}
	for _, model := range view.Models {
		state := "idle"
		if model.Busy {
			state = "working"
		} else if model.Type == "" { // only its name is known, as from Ollama
			state = "loaded"
		}
		if model.Kept {
			state += ", kept"
		}
		context := "-"
		if model.ContextSize > 0 {
			context = strconv.Itoa(model.ContextSize)
		}
		unload := ""
		if model.FreedInSeconds != nil {
			unload = plain.Seconds(*model.FreedInSeconds)
		}
		kind, device := cmp.Or(model.Type, "-"), cmp.Or(model.Device, "-")
		rows.row(modelid.Bare(model.Name), kind, device, context, sizeOrDash(model.MemoryBytes), state, unload)
	}
	for _, model := range view.Downloaded {
		if state := unloadedState(view, model); state != "" && !model.Loaded {
			rows.row(modelid.Bare(model.ID), "-", "-", "-", "-", state)
		}
	}
	return rows
}

// unloadedState is empty for a model that is not worth a row.
func unloadedState(view client.Overview, model client.Model) string {
	switch {
	case slices.Contains(view.Loading, model.ID):
		return "loading"
	case model.Kept:
		return "kept, not loaded"
	case view.External != nil:
		return "available"
	}
	return ""
}

func downloadTable(downloads []client.ModelDownload) table {
	rows := table{{"DOWNLOADING", "FOR", "DONE", "OF"}}
	for _, download := range downloads {
		rows.row(download.Model, download.For, plain.Bytes(download.DoneBytes), sizeOrDash(download.TotalBytes))
	}
	return rows
}

func slotTable(slot client.Queue) table {
	rows := table{{"SLOT", "WHO", "MODEL", "PRIORITY", "FOR", "NOTE"}}
	add := func(place string, user client.SlotUser, seconds float64, note string, interruptions int) {
		who := cmp.Or(user.Name, user.Holder)
		if user.PID != 0 {
			who += fmt.Sprintf(" (pid %d)", user.PID)
		}
		if interruptions > 0 {
			note += fmt.Sprintf(" (interruptions: %d)", interruptions)
		}
		rows.row(place, who, modelid.Bare(user.Model), string(user.Priority), plain.Seconds(seconds), note)
	}
	for _, holder := range holdersOf(slot) {
		note := "plain lease"
		if holder.Shared {
			note = "shared"
		}
		if holder.Reading {
			note += "; reading a long prompt, which holds up the others on this model"
		}
		add("holding", holder.SlotUser, holder.HeldForSeconds, note, holder.Interruptions)
	}
	for i, waiter := range slot.Waiting {
		add("waiting "+strconv.Itoa(i+1), waiter.SlotUser, waiter.WaitedSeconds, waiter.Reason, waiter.Interruptions)
	}
	return rows
}

// holdersOf allows for an older daemon, which names only one.
func holdersOf(slot client.Queue) []client.SlotHolder {
	if len(slot.Holders) == 0 && slot.Active != nil {
		return []client.SlotHolder{*slot.Active}
	}
	return slot.Holders
}

func appTable(apps []client.Registrant) table {
	rows := table{{"APP", "KIND", "PID"}}
	for _, app := range apps {
		if app.Agent {
			app.Kind = "agent, holds nothing"
		}
		rows.row(app.Name, app.Kind, strings.Trim(fmt.Sprint(app.PIDs), "[]"))
	}
	return rows
}

func agentUseTable(agents []client.AgentUse) table {
	rows := table{{"AGENT", "STATE", "PID", "UP", "MEMORY", "RESTARTS"}}
	for _, agent := range agents {
		if agent.Condition == client.AgentStopped {
			continue // `gaiad agents` lists those
		}
		up := "-"
		if agent.PID != nil {
			up = plain.Seconds(agent.UptimeSeconds)
		}
		rows.row(agent.ID, string(agent.Condition), orDash(agent.PID), up, sizeOrDash(agent.MemoryBytes), strconv.Itoa(agent.Restarts))
	}
	return rows
}

func scheduleResultTable(view client.Overview) table {
	rows := table{{"SCHEDULE", "NEXT", "IN", "LAST RESULT"}}
	for _, schedule := range view.ScheduleResults {
		next, wait := string(schedule.State), "-"
		switch {
		case schedule.Deferred:
			next = "due, and waiting"
		case !schedule.Due.IsZero():
			next, wait = dayAndTime(schedule.Due.Local()), plain.Duration(time.Until(schedule.Due))
		case schedule.State == client.ScheduleEnabled && !schedule.Running:
			next = "never"
		}
		rows.row(schedule.Name, next, wait, plain.Cut(lastResult(schedule), 80))
	}
	return append(rows, make(table, view.ScheduleCount-len(view.ScheduleResults))...) // counted, and never shown
}

func dayAndTime(t time.Time) string {
	if t.Year() != time.Now().Year() {
		return t.Format("Mon 2 Jan 2006 15:04")
	}
	return t.Format("Mon 2 Jan 15:04")
}

func lastResult(schedule client.ScheduleResult) string {
	switch {
	case schedule.Running:
		return "running"
	case schedule.State == client.ScheduleInvalid:
		return schedule.Error
	case schedule.State == client.ScheduleEnabled && schedule.Due.IsZero() && len(schedule.Notes) > 0:
		return strings.Join(schedule.Notes, "; ")
	case !schedule.RanElsewhere.IsZero():
		return "ok " + plain.Duration(time.Since(schedule.RanElsewhere)) + " ago"
	case len(schedule.Runs) == 0:
		return cmp.Or(schedule.Error, "-")
	}
	last := schedule.Runs[0]
	return strings.TrimSuffix(fmt.Sprintf("%s %s ago: %s", last.Outcome, plain.Duration(time.Since(last.StartedAt)), last.Error), ": ")
}

// withoutLeases leaves out what the slot's table shows.
func withoutLeases(runs []client.Run) []client.Run {
	return slices.DeleteFunc(slices.Clone(runs), func(run client.Run) bool { return strings.HasPrefix(run.Agent, client.LeaseRun) })
}
