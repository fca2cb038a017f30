package firstrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/plain"
	"gaiad/internal/setupplan"
)

const (
	tailLines = 40
	logLines  = 200
	lineLimit = 2000
)

// console folds what a run or a single download reports into the service's status.
type console struct {
	*Service
	log string // the stage of the logs that lines go to
}

func (c *console) Confirm(context.Context, string) bool { return true } // the request was the consent

// Say only appends to the logs, so a snapshot may share their arrays.
func (c *console) Say(format string, args ...any) {
	line := plain.Cut(plain.Line(fmt.Sprintf(format, args...)), lineLimit)
	keep := func(lines []string, limit int) []string { return append(lines[max(0, len(lines)-limit+1):], line) }
	c.update(func(p *Progress) {
		p.Text, p.LogTail, p.Logs[c.log], p.Percent = line, keep(p.LogTail, tailLines), keep(p.Logs[c.log], logLines), nil
		if step := p.activeStep(); step != nil {
			step.Detail = line
		}
	})
}

// Bar is for Lemonade, a backend or the agent. A model's own event follows its bar, and takes over.
func (c *console) Bar(done, total int64) {
	if total > 0 {
		c.update(func(p *Progress) { p.Percent = new(int(100 * min(done, total) / total)) })
	}
}

func (c *console) Event(_ string, fields any) {
	c.update(func(p *Progress) {
		switch event := fields.(type) {
		case setupplan.StepEvent:
			c.beginStage(p, event.Stage)
		case setupplan.PlanEvent:
			p.addPlan(event.Plan)
		case setupplan.ComponentEvent:
			p.noteComponent(event)
		case setupplan.ProgressEvent:
			row := p.row(event.Model)
			row.State, row.RetryingUntil, p.Percent = downloading, nil, nil
			row.BytesDone, row.BytesTotal, row.Speed = event.Done, cmp.Or(event.Total, row.BytesTotal), event.Speed
			row.ETA = eta(row.BytesDone, row.BytesTotal, row.Speed)
		case setupplan.RetryingEvent:
			row := p.row(event.Model)
			row.settle(downloading)
			row.RetryingUntil = new(int64(event.Until))
		case setupplan.ModelDoneEvent:
			p.row(event.Model).settle(verifying)
		case setupplan.ErrorEvent:
			if event.Model != "" {
				p.ModelFailed = true
				p.row(event.Model).fail(event.Message, downloadFailureKind(event.Err))
			}
		case setupplan.TestEvent:
			p.noteTest(event)
		}
	})
}

var stages = map[string]struct{ step, log, state string }{
	setupplan.StageServer: {"server", "check", running},
	setupplan.StageModels: {"models", "download", running},
	setupplan.StageAgent:  {"finish", "download", running},
	setupplan.StageTests:  {"finish", "test", verifying},
}

func (c *console) beginStage(p *Progress, name string) {
	stage := stages[name]
	c.state, c.log = stage.state, stage.log
	if step := p.activeStep(); step != nil {
		step.Status, step.Detail = done, ""
	}
	p.Steps[slices.IndexFunc(p.Steps, func(step SetupStep) bool { return step.Key == stage.step })].Status = active
}

func (p *Progress) activeStep() *SetupStep {
	if i := slices.IndexFunc(p.Steps, func(step SetupStep) bool { return step.Status == active }); i >= 0 {
		return &p.Steps[i]
	}
	return nil
}

func (p *Progress) noteComponent(event setupplan.ComponentEvent) {
	p.Components[event.Component] = event.State
	if event.Err == nil {
		return
	}
	p.ComponentKinds[event.Component] = "other"
	if mayPass(event.Err) {
		p.ComponentKinds[event.Component] = "transient"
	}
}

// mayPass reports whether a component failed for want of a connection.
func mayPass(err error) bool {
	_, network := errors.AsType[net.Error](err)
	refusal, refused := errors.AsType[*client.Error](err)
	return network || downloadFailureKind(err) == "network" || (refused && strings.Contains(refusal.Detail, "unreachable"))
}

func (p *Progress) noteTest(event setupplan.TestEvent) {
	p.Tests = slices.DeleteFunc(p.Tests, func(test setupplan.TestEvent) bool { return test.Job == event.Job && test.Subject == event.Subject })
	p.Tests = append(p.Tests, event)
	switch {
	case event.Job == setupplan.JobServer, event.Job == setupplan.JobAgent:
	case event.State == "passed":
		p.row(event.Subject).settle(ready)
	case event.State == failed:
		p.row(event.Subject).fail(event.Error, event.Cause)
	}
}
