// Package doctor finds what is wrong with a home, and the command that fixes it.
// It changes nothing, and reports causes rather than what follows from them.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/packaging/shim"
	"gaiad/sidecars"
)

// The states of a check.
const (
	stateOK      = "ok"
	stateProblem = "problem"
	stateSkipped = "skipped"
)

// Report is the outcome of every check.
type Report struct {
	Healthy  bool      `json:"healthy"`
	Checks   []Check   `json:"checks"`
	Problems []Finding `json:"problems"` // the root causes
	Notes    []Finding `json:"notes"`    // worth knowing, but nothing is broken
}

// Check is how one part of the home fared.
type Check struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	Summary string `json:"summary,omitempty"` // what was seen, or why it was skipped
}

// Finding is a problem, with the check that found it. Commands stand between backticks.
type Finding struct {
	Check string `json:"check"`
	client.Problem

	QuotesLog bool `json:"-"` // Cause may hold what a child printed
}

// examination is one run. Each check may use what those before it have found.
type examination struct {
	Report
	paths   home.Paths
	options Options
	current Check

	record    instance.Record
	daemonErr error            // nil if a daemon answers
	daemon    *client.Client   // nil unless gaiad answers
	view      *client.Overview // likewise
	server    client.LemonadeStatus
	agents    sidecars.Inspection
	python    func() (shim.Status, error) // GAIA's environment
}

// Options say how far an examination goes.
type Options struct {
	// TestAgents has a running daemon start GAIA's installed agents, and have each use the model.
	TestAgents bool
}

// Examine runs every check.
func Examine(ctx context.Context, paths home.Paths, options Options) Report {
	e := &examination{paths: paths, options: options, Report: Report{Problems: []Finding{}, Notes: []Finding{}}}
	e.python = sync.OnceValues(func() (shim.Status, error) { return shim.Inspect(ctx, paths, "") })
	for _, check := range []struct {
		name string
		run  func(context.Context)
	}{
		{"home", e.checkHome}, {"disk", e.checkDisk}, {"config", e.checkConfig}, {"daemon", e.checkDaemon},
		{"gaia", e.checkGAIA}, {"service", e.checkService}, {"shim", e.checkShim}, {"proxy", e.checkProxy},
		{"lemonade", e.checkLemonade}, {"model", e.checkModel}, {"agents", e.checkAgents}, {"answers", e.checkAnswers},
		{"reach", e.checkReach}, {"slot", e.checkSlot}, {"cache", e.checkCache},
		{"schedules", e.checkSchedules}, {"custody", e.checkCustody}, {"processes", e.checkProcesses},
	} {
		e.current = Check{Name: check.name, State: stateOK}
		if e.homeUnusable() {
			e.skip("the home cannot be used")
		} else {
			check.run(ctx)
		}
		e.Checks = append(e.Checks, e.current)
	}
	e.Healthy = len(e.Problems) == 0
	return e.Report
}

// saw sums up the current check, unless it has found a problem.
func (e *examination) saw(format string, args ...any) {
	if e.current.State != stateProblem {
		e.current.Summary = fmt.Sprintf(format, args...)
	}
}

func (e *examination) skip(reason string) {
	if e.current.State != stateProblem {
		e.current.State, e.current.Summary = stateSkipped, reason
	}
}

// problem reports a root cause, unless an earlier check has, in the same words or fewer.
func (e *examination) problem(found Finding) {
	if slices.ContainsFunc(e.Problems, func(known Finding) bool { return strings.Contains(found.Cause, known.Cause) }) {
		return
	}
	e.current.State, e.current.Summary = stateProblem, ""
	e.Problems = append(e.Problems, found.in(e.current.Name))
}

func (e *examination) note(found Finding) {
	e.Notes = append(e.Notes, found.in(e.current.Name))
}

func (e *examination) failed(check string) bool {
	return slices.ContainsFunc(e.Problems, func(found Finding) bool { return found.Check == check })
}

func (e *examination) skipped(name string) bool {
	return slices.ContainsFunc(e.Checks, func(check Check) bool { return check.Name == name && check.State == stateSkipped })
}

func (e *examination) failedOn(check, subject string) bool {
	return slices.ContainsFunc(e.Problems, func(found Finding) bool { return found.Check == check && found.Subject == subject })
}

// reported lists the running daemon's own problems of some kinds.
func (e *examination) reported(kinds ...string) (found []Finding) {
	if e.view == nil {
		return nil
	}
	for _, problem := range e.view.Problems {
		if slices.Contains(kinds, problem.Kind) {
			found = append(found, Finding{Problem: problem})
		}
	}
	return found
}

func finding(subject, cause, fix string) Finding {
	return Finding{Problem: client.Problem{Subject: subject, Cause: cause, Fix: fix}}
}

func fromError(err error) Finding { return Finding{Problem: problem.From("", "", err)} }

// in completes a finding for the check that is running.
func (f Finding) in(check string) Finding {
	f.Check, f.Kind, f.Fix = check, cmp.Or(f.Kind, check), cmp.Or(f.Fix, "`gaiad logs` may say more")
	return f
}

func run(command string) string { return "run `" + command + "`" }
