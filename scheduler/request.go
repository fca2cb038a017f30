package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/scheduler/internal/cron"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

const (
	maxName     = 256
	maxPrompt   = 64 << 10
	maxSinkText = 4096
	maxYears    = 100
)

// accept checks a request, and divides it into what the file and our store keep.
func (s *Scheduler) accept(r client.ScheduleRequest, now time.Time) (entry schedfile.Entry, state store.State, err error) {
	if err := checkFields(r); err != nil {
		return entry, state, err
	}
	if known := s.options.Agents(); r.Agent != "" && !slices.Contains(known, r.Agent) {
		return entry, state, fault.Errorf("there is no agent %q", r.Agent).Fix("choose from %s", strings.Join(known, ", "))
	}
	if s.zoneErr != nil && dependsOnZone(r, now) {
		return entry, state, unknownZone(s.zoneErr)
	}
	entry = schedfile.Entry{
		Name: r.Name, Prompt: r.Prompt, Sink: cmp.Or(r.Sink, "stdout"), SinkArgs: r.SinkArgs, Enabled: true, CreatedAt: now,
	}
	state = store.State{Created: now, Options: store.Options{
		Agent: r.Agent, Limit: clock.Duration(r.TimeoutSeconds), Model: strings.TrimSpace(r.Model), NoInterrupt: r.NoInterrupt,
		Allow: strings.Join(r.Allow, " "),
	}}
	if r.At != "" {
		entry.At, err = parseAt(r.At, now, s.zone)
		state.Once = &store.Once{At: entry.At, Prompt: entry.Prompt, Sink: entry.Sink, SinkArgs: entry.SinkArgs}
	} else {
		entry.Cron, err = parseCron(r.Cron)
	}
	if err != nil {
		return entry, state, err
	}
	destination, err := s.delivery.sinkOf(entry)
	if err == nil {
		err = destination.Check()
	}
	return entry, state, err
}

func checkFields(r client.ScheduleRequest) error {
	sinkText := len(r.Sink)
	for name, value := range r.SinkArgs {
		sinkText += len(name) + len(value)
	}
	switch {
	case strings.TrimSpace(r.Name) == "" || len(r.Name) > maxName:
		return fmt.Errorf("a schedule needs a name, of up to %d bytes", maxName)
	case len(r.Model) > maxName:
		return fmt.Errorf("the model's name is over the limit of %d bytes", maxName)
	case len(r.Allow) > 0 && r.Agent == "":
		return fault.Errorf("only an agent has tools to allow").Fix("name one with --agent")
	case r.Skill != "":
		return fault.Errorf("a skill cannot be scheduled").Fix("give a prompt, and name an agent that has the skill")
	case strings.TrimSpace(r.Prompt) == "" || len(r.Prompt) > maxPrompt:
		return fmt.Errorf("a schedule needs a prompt, of up to %d KiB", maxPrompt>>10)
	case (r.Cron == "") == (r.At == ""):
		return errors.New("a schedule needs either cron, to repeat, or at, to run once")
	case r.TimeoutSeconds != 0 && (r.TimeoutSeconds < 1 || r.TimeoutSeconds > longestLimit.Seconds()):
		return fmt.Errorf("the timeout must be from 1 second to %.0f hours", longestLimit.Hours())
	case sinkText > maxSinkText:
		return fmt.Errorf("the sink and its arguments are over the limit of %d bytes", maxSinkText)
	}
	return contract.CheckTools(r.Allow)
}

// dependsOnZone is false for a delay, and for a time with an offset.
func dependsOnZone(r client.ScheduleRequest, now time.Time) bool {
	inUTC, _ := parseAt(r.At, now, time.UTC)
	elsewhere, _ := parseAt(r.At, now, time.FixedZone("", 3600))
	return r.Cron != "" || !inUTC.Equal(elsewhere)
}

func parseCron(text string) (string, error) {
	stored, err := cron.FromStandard(text)
	if err != nil {
		return "", fmt.Errorf("cannot use the cron expression %.100q: %w", text, err)
	}
	return stored, nil
}

var delay = regexp.MustCompile(`^\+(?:(\d{1,12})d)?(?:(\d{1,12})h)?(?:(\d{1,12})m)?(?:(\d{1,12})s)?$`)

// parseAt reads a time, which is in zone unless it has an offset, or a delay such as +1d12h.
func parseAt(text string, now time.Time, zone *time.Location) (time.Time, error) {
	at, valid := schedfile.ParseTime(text, zone)
	if parts := delay.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); parts != nil {
		var seconds int64
		for i, unit := range []int64{86400, 3600, 60, 1} {
			n, _ := strconv.ParseInt(parts[i+1], 10, 64) // 0 if absent
			seconds += n * unit
		}
		at, valid = time.Unix(now.Unix()+seconds, int64(now.Nanosecond())).UTC(), true
	}
	switch {
	case !valid:
		return at, fault.Errorf("cannot read the time %.100q", text).Fix("write it as 2027-03-01T09:00, or as a delay such as +1d12h")
	case !at.After(now):
		return at, fmt.Errorf("%q is not in the future; it is now %s", text, now.In(zone).Format("2006-01-02T15:04:05 MST"))
	case at.After(now.AddDate(maxYears, 0, 0)):
		return at, fault.Errorf("%q is more than %d years away", text, maxYears).Fix("choose an earlier time")
	}
	return at, nil
}
