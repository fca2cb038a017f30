package setup

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/modelserver"
	"gaiad/internal/setupplan"
	"gaiad/sidecars"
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

const embedderLack = "the flagship's memory and document search are off"

// flagshipEmbedder is the one that the installed flagship uses in place of the profiles' own.
func (r *run) flagshipEmbedder() (embedder setupplan.Model, found bool) {
	id := sidecars.ModelsOfFlagship(r.paths).Embedder
	embedder = r.survey.Model(id)
	embedder.Job = setupplan.JobEmbedding
	return embedder, id != "" && r.survey.Reachable
}

// equipFlagship fetches and tests that embedder. The flagship answers without it, so a failure is only a note.
func (r *run) equipFlagship(ctx context.Context) {
	embedder, found := r.flagshipEmbedder()
	if !found {
		return
	}
	began := time.Now()
	err := r.fetchEmbedder(ctx, embedder)
	if err == nil {
		err = r.testModel(ctx, embedder)
	}
	if err == nil {
		r.console.Say("%s works (%.1f s)", embedder.ID, time.Since(began).Seconds())
	} else if ctx.Err() == nil {
		r.console.Say("Note: %s, for lack of %s: %v", embedderLack, embedder.ID, err)
	}
}

func (r *run) fetchEmbedder(ctx context.Context, embedder setupplan.Model) error {
	switch {
	case embedder.Downloaded:
		return nil
	case !embedder.Obtainable():
		return errors.New("the server does not know it")
	case !slices.Contains(r.profile.Models, hardware.EmbedderID), r.survey.Skips(hardware.EmbedderID), r.survey.Skips(embedder.ID):
		return fault.Errorf("this setup leaves it out").Fix("run `gaiad models pull %s`", embedder.ID)
	}
	if low := r.survey.CheckDisk([]setupplan.Model{embedder}); low != nil && !r.AllowLowDisk {
		return low
	}
	_, err := r.pull(ctx, modelserver.PullRequest{Name: embedder.ID}, setupplan.ProgressEvent{Model: embedder.ID, Index: 1, Count: 1})
	return err
}

// checkFlagship asks no hub, so it goes by the platforms that GAIA publishes for.
func (r *run) checkFlagship(found *Readiness) {
	if embedder, needed := r.flagshipEmbedder(); needed && !embedder.Downloaded {
		found.Warnings = append(found.Warnings, embedderLack+" until "+embedder.ID+" is downloaded")
	}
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
