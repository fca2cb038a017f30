package firstrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"gaiad/client"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/lemonade/setup"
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

func (c *console) Event(happened setup.Event) {
	c.update(func(p *Progress) {
		switch event := happened.(type) {
		case setup.StepEvent:
			c.beginStage(p, event.Phase)
		case setup.PlanEvent:
			p.addPlan(event.Plan)
		case setup.ComponentEvent:
			p.noteComponent(event)
		case setup.ProgressEvent:
			row := p.row(event.Model)
			row.State, row.RetryingUntil, p.Percent = setup.Downloading, nil, nil
			row.BytesDone, row.BytesTotal, row.Speed = event.Done, cmp.Or(event.Total, row.BytesTotal), event.Speed
			row.ETA = eta(row.BytesDone, row.BytesTotal, row.Speed)
		case setup.RetryingEvent:
			row := p.row(event.Model)
			row.settle(setup.Downloading)
			row.RetryingUntil = new(int64(event.Until))
		case setup.ModelDoneEvent:
			p.row(event.Model).settle(setup.Verifying)
		case setup.ErrorEvent:
			if event.Model != "" {
				p.ModelFailed = true
				p.row(event.Model).fail(event.Message, downloadFailureKind(event.Err))
			}
		case setup.TestEvent:
			p.noteTest(event)
		}
	})
}

var stages = map[setup.Phase]struct {
	step, log string
	state     setup.State
}{
	setup.PhaseServer: {"server", "check", setup.Running},
	setup.PhaseModels: {"models", "download", setup.Running},
	setup.PhaseAgent:  {"finish", "download", setup.Running},
	setup.PhaseTests:  {"finish", "test", setup.Verifying},
}

func (c *console) beginStage(p *Progress, phase setup.Phase) {
	stage := stages[phase]
	c.state, c.log = stage.state, stage.log
	if step := p.activeStep(); step != nil {
		step.Status, step.Detail = setup.Done, ""
	}
	p.Steps[slices.IndexFunc(p.Steps, func(step SetupStep) bool { return step.Key == stage.step })].Status = setup.Active
}

func (p *Progress) activeStep() *SetupStep {
	if i := slices.IndexFunc(p.Steps, func(step SetupStep) bool { return step.Status == setup.Active }); i >= 0 {
		return &p.Steps[i]
	}
	return nil
}

func (p *Progress) noteComponent(event setup.ComponentEvent) {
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
	return network || client.KindOf(err) == string(modelserver.LostConnection) || client.KindOf(err) == client.KindUnreachable
}

func (p *Progress) noteTest(event setup.TestEvent) {
	p.Tests = slices.DeleteFunc(p.Tests, func(test setup.TestEvent) bool { return test.Job == event.Job && test.Subject == event.Subject })
	p.Tests = append(p.Tests, event)
	if event.Job == client.JobServer || event.Job == client.JobAgent {
		return
	}
	switch event.State {
	case setup.Passed:
		p.row(event.Subject).settle(setup.Ready)
	case setup.Failed:
		p.row(event.Subject).fail(event.Error, event.Cause)
	}
}
