package setup

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"gaiad/client"
	"gaiad/internal/setupplan"
)

// Flagship is GAIA's main agent, which some profiles install.
type Flagship interface {
	// Installed reports whether an undamaged copy is there, from the hub or a launcher. It starts nothing.
	Installed() bool
	// Install has the daemon fetch it from the hub, and shows the progress.
	Install(ctx context.Context) error
}

// ErrNoFlagship marks a Run that did everything but install the flagship.
var ErrNoFlagship = errors.New("the other steps are done, but GAIA's flagship agent is not installed")

const builtInAnswers = "`gaiad ask` uses the built-in assistant"

// installFlagship keeps a failure for the end, as the model works without the agent.
func (r *run) installFlagship(ctx context.Context) error {
	err := r.component("agent", func() error {
		if r.Flagship.Installed() {
			r.console.Say("The flagship agent is installed already")
			return nil
		}
		err := r.Flagship.Install(ctx)
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Kind == client.KindNoBuild {
			r.console.Say("Note: %v. %s", err, builtInAnswers) // no second run could change that
			return nil
		}
		return err
	})
	if err != nil {
		r.console.Say("The flagship agent could not be installed; going on without it")
		r.flagshipErr = fmt.Errorf("%w: %w. Run `gaiad init` again, or `gaiad init --minimal`, which needs no hub; until then %s", ErrNoFlagship, err, builtInAnswers)
	}
	return context.Cause(ctx)
}

// checkFlagship asks no hub, so it goes by the platforms that GAIA publishes for.
func (r *run) checkFlagship(found *Readiness) {
	if !r.profile.Flagship || r.Flagship.Installed() {
		return
	}
	found.AgentMissing = true
	found.NoAgentBuild = runtime.GOARCH != "amd64" && runtime.GOOS != "darwin"
	if found.NoAgentBuild {
		found.Warnings = append(found.Warnings, "the flagship agent has no build for this platform, so "+builtInAnswers)
	} else {
		found.lacks(StageSetup, "the flagship agent is not installed")
	}
}

// testFlagship runs whatever the profile, since `gaiad ask` uses the flagship wherever it is installed.
func (r *run) testFlagship(ctx context.Context) error {
	const subject = "The flagship agent"
	installed := r.Flagship.Installed()
	if installed && r.VerifyFlagship != nil && r.plan.Chat != "" {
		return r.report(ctx, setupplan.JobAgent, subject, func() error { return r.VerifyFlagship(ctx) })
	}
	if !r.profile.Flagship {
		return nil
	}
	event := setupplan.TestEvent{Job: setupplan.JobAgent, Subject: subject, State: "skipped"}
	if !installed {
		event.Kind = "missing"
	}
	if r.flagshipErr != nil {
		event.State, event.Error = "failed", r.flagshipErr.Error()
	}
	r.console.Event("test", event)
	return nil
}
