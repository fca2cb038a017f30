package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/doctor"
	"gaiad/internal/localzone"
	"gaiad/internal/plain"
)

func (a *app) scheduleListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the schedules", Args: cobra.NoArgs}
	return reports(a, cmd, fromCall(a, (*client.Client).Schedules), a.printSchedules, func(list client.Schedules) error {
		if list.Unreadable {
			return fmt.Errorf("the list may be incomplete or out of date, as %s cannot be read", list.File)
		}
		return nil
	})
}

func (a *app) printSchedules(list client.Schedules) {
	if len(list.Schedules) > 0 {
		a.printScheduleTable(list.Schedules)
		a.noteOtherZone(list.Schedules[0])
	} else if len(list.Problems) == 0 {
		a.note("No schedules. Add one with `gaiad schedule add`.")
	}
	for _, problem := range list.Problems {
		a.note("gaiad: %s", plain.Line(problem))
	}
}

var shellZone = sync.OnceValues(localzone.Load)

// noteOtherZone explains why a schedule's next run is not at the hour that it names.
func (a *app) noteOtherZone(s client.Schedule) {
	zone, err := shellZone()
	if err != nil {
		a.note("gaiad: in this shell, %v, so times are shown in UTC; correct or unset it", err)
		return
	}
	if here := localzone.Describe(zone, time.Now()); s.TimeZone != "" && s.TimeZone != here {
		a.note("gaiad: schedules run in the daemon's time zone (%s), and this shell's is %s; %s to use this one",
			s.TimeZone, here, doctor.ApplyEnvironment(a.paths))
	}
}

func (a *app) printScheduleTable(schedules []client.Schedule) {
	rows := table{{"NAME", "STATE", "WHEN", "NEXT", "SINK", "NOTE"}}
	for _, s := range schedules {
		var counts []string
		if s.MissedCount > 0 {
			counts = append(counts, "missed: "+missedCount(s))
		}
		if s.FailedRuns > 0 {
			counts = append(counts, "failed: "+strconv.Itoa(s.FailedRuns))
		}
		rows.row(s.Name, scheduleState(s), scheduleWhen(s), nextRun(s), s.Sink, strings.Join(counts, ", "))
	}
	rows.print(a)
	for _, s := range schedules {
		a.printScheduleNotes(s)
	}
}

func (a *app) printScheduleNotes(s client.Schedule) {
	for _, text := range s.Notes {
		a.say("Note on %q: %s", s.Name, plain.Line(text))
	}
}

func (a *app) scheduleShowCommand() *cobra.Command {
	cmd := a.namedScheduleCommand("show", "Show a schedule in full")
	return reports(a, cmd, fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.Schedule, error) {
		return daemon.Schedule(ctx, args[0])
	}), a.printSchedule)
}

func (a *app) printSchedule(s client.Schedule) {
	rows := table{{"name:", s.Name}, {"state:", scheduleState(s)}, {"when:", scheduleWhen(s)}, {"next:", nextRun(s)}}
	optional := func(label, value string) { rows.optional(label+":", value) }
	optional("prompt", s.Prompt)
	optional("skill", s.Skill)
	optional("agent", s.Agent)
	optional("allow", strings.Join(s.Allow, ", "))
	optional("model", s.Model)
	optional("timeout", plain.Seconds(s.TimeoutSeconds))
	if s.NoInterrupt {
		optional("interrupt", "never")
	}
	optional("sink", s.Sink)
	for _, name := range slices.Sorted(maps.Keys(s.SinkArgs)) {
		optional(name, s.SinkArgs[name])
	}
	optional("created", localMinute(s.CreatedAt))
	optional("last run", localMinute(s.LastRun))
	if s.FailedRuns > 0 {
		optional("failed", fmt.Sprintf("%d in a row: %s", s.FailedRuns, s.LastError))
	}
	if s.MissedCount > 0 {
		optional("missed", missedCount(s)+", the latest due "+cmp.Or(localMinute(s.LastMissed), "at an unknown time"))
	}
	optional("problem", s.Problem)
	for _, text := range s.Mistakes {
		if text != s.Problem {
			optional("problem", text)
		}
	}
	for _, text := range s.Notes {
		optional("note", text)
	}
	rows.print(a)
	a.noteOtherZone(s)
}

func scheduleState(s client.Schedule) string {
	if s.Running {
		return "running"
	}
	return string(s.State)
}

func scheduleWhen(s client.Schedule) string {
	if s.At.IsZero() {
		return cmp.Or(s.CronByName, s.Cron, "-")
	}
	return "once"
}

func nextRun(s client.Schedule) string {
	if len(s.NextRuns) == 0 {
		return "-"
	}
	return localMinute(s.NextRuns[0])
}

func missedCount(s client.Schedule) string {
	if s.MissedAtLeast {
		return "at least " + strconv.Itoa(s.MissedCount)
	}
	return strconv.Itoa(s.MissedCount)
}

// localMinute is empty for the zero time.
func localMinute(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	zone, _ := shellZone()
	return t.In(zone).Format("Mon 2006-01-02 15:04 MST")
}

func (a *app) scheduleHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history [NAME]", Short: "Show the latest runs and their answers",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeSchedule,
	}
	limit := cmd.Flags().IntP("limit", "n", 20, "how many runs to show")
	history := fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.ScheduleHistory, error) {
		return daemon.ScheduleHistory(ctx, cmp.Or(args...), *limit)
	})
	return reports(a, cmd, history, func(history client.ScheduleHistory) {
		if len(history.Runs) == 0 {
			a.note("No runs yet.")
		}
		for _, run := range slices.Backward(history.Runs) { // the newest ends up by the prompt
			a.printScheduleRun(run)
		}
	})
}

func (a *app) printScheduleRun(run client.ScheduleRun) {
	result := string(run.Outcome)
	switch run.Outcome {
	case client.RunMissed:
		result = fmt.Sprintf("missed %d, the latest due %s", run.Missed, localMinute(run.Due))
	case client.RunOK, client.RunFailed, client.RunHeldBack:
		result += " after " + plain.Seconds(run.DurationSeconds)
	}
	switch {
	case run.Error != "":
		result += ": " + run.Error
	case !run.RetryAt.IsZero():
		result += fmt.Sprintf(", not delivered: %s; trying again %s", run.DeliveryError, localMinute(run.RetryAt))
	case run.DeliveryError != "":
		result += ", never delivered: " + run.DeliveryError
	}
	a.say("%s  %s  %s", localMinute(run.StartedAt), plain.Line(run.Schedule), plain.Line(result))
	for line := range strings.Lines(run.Output) {
		a.say("    %s", strings.TrimRight(line, "\r\n"))
	}
}
