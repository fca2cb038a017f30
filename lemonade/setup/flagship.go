package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

// flagship is GAIA's main agent, which some profiles install.
const flagship = "gaia"

// hasFlagship reports whether an undamaged copy is there, from the hub or a launcher. It starts nothing.
func (s *session) hasFlagship() bool { return sidecars.HasBinary(s.paths, flagship) }

func (s *session) fetchFlagship(ctx context.Context) error {
	daemon, err := s.daemon(ctx)
	if err != nil {
		return err
	}
	// Choosing a profile that has GAIA's own agent is the consent that --trust gives for others.
	if _, err := daemon.Install(ctx, flagship, client.InstallRequest{Trusted: true}); err != nil {
		return err
	}
	status, err := FollowInstall(ctx, daemon, flagship, s.console)
	if err == nil {
		s.console.Say("Installed the flagship agent %s", *cmp.Or(status.Version, new("-")))
	}
	return err
}

func (s *session) verifyFlagship(ctx context.Context) error {
	daemon, err := s.daemon(ctx)
	if err == nil {
		_, err = daemon.VerifyAgent(ctx, flagship)
	}
	return err
}

// FollowInstall shows an install that has begun, to its end.
func FollowInstall(ctx context.Context, daemon Daemon, id string, m lemonade.InstallProgress) (client.InstallStatus, error) {
	var shown client.InstallStatus
	status, err := client.PollInstall(ctx, id, daemon.InstallStatus, func(now client.InstallStatus) {
		if now.BytesDone > shown.BytesDone {
			if shown.BytesDone == 0 {
				m.Say("Downloading: %s", id)
			}
			m.Bar(now.BytesDone, now.BytesTotal)
		}
		for _, text := range now.Notes[min(len(shown.Notes), len(now.Notes)):] {
			m.Say("Note: %s", text)
		}
		if now.Status == client.InstallRunning && now.Phase != shown.Phase && now.Percent >= afterDownload {
			m.Say("%s: %s", id, now.Phase)
		}
		shown = now
	})
	if ctx.Err() != nil {
		m.Say("The daemon goes on installing %s. `gaiad hub list --installed` shows the result.", id)
	}
	return status, err
}

// afterDownload is the percentage from which an install's phases can take a while, and have no bar.
const afterDownload = 60

// ErrNoFlagship marks a Run that did everything but install the flagship.
var ErrNoFlagship = errors.New("the other steps are done, but GAIA's flagship agent is not installed")

const builtInAnswers = "`gaiad ask` uses the built-in assistant"

// installFlagship keeps a failure for the end, as the model works without the agent.
func (r *run) installFlagship(ctx context.Context) error {
	err := r.component("agent", func() error {
		if r.hasFlagship() {
			r.console.Say("The flagship agent is installed already")
			return nil
		}
		err := r.fetchFlagship(ctx)
		if client.KindOf(err) == client.KindNoBuild {
			r.console.Say("Note: %v. %s", err, builtInAnswers) // no second run could change that
			return nil
		}
		return err
	})
	if err != nil {
		r.console.Say("The flagship agent could not be installed; going on without it")
		r.flagshipErr = fmt.Errorf("%w: %w. Run `gaiad init` again, or `gaiad init --minimal`, which needs no hub; until then %s",
			ErrNoFlagship, err, builtInAnswers)
	}
	return context.Cause(ctx)
}

const embedderLack = "the flagship's memory and document search are off"

// flagshipEmbedder is the one that the installed flagship uses in place of the profiles' own.
func (r *run) flagshipEmbedder() (embedder Model, found bool) {
	id := sidecars.ModelsOfFlagship(r.paths).Embedder
	embedder = r.survey.Model(id)
	embedder.Job = client.JobEmbedding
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

func (r *run) fetchEmbedder(ctx context.Context, embedder Model) error {
	switch {
	case embedder.Downloaded:
		return nil
	case !embedder.Obtainable():
		return errors.New("the server does not know it")
	case !slices.Contains(r.profile.Models, modelid.EmbedderID), r.survey.Skips(modelid.EmbedderID), r.survey.Skips(embedder.ID):
		return fault.Errorf("this setup leaves it out").Fix("run `gaiad models pull %s`", embedder.ID)
	}
	if low := r.survey.CheckDisk([]Model{embedder}); low != nil && !r.AllowLowDisk {
		return low
	}
	_, err := r.pull(ctx, ProgressEvent{Model: embedder.ID, Index: 1, Count: 1})
	return err
}

// checkFlagship asks no hub, so it goes by the platforms that GAIA publishes for.
func (r *run) checkFlagship(found *Readiness) {
	if embedder, needed := r.flagshipEmbedder(); needed && !embedder.Downloaded {
		found.Warnings = append(found.Warnings, embedderLack+" until "+embedder.ID+" is downloaded")
	}
	if !r.profile.Flagship || r.hasFlagship() {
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
	installed := r.hasFlagship()
	if installed && r.plan.Chat != "" {
		return r.report(ctx, client.JobAgent, subject, func() error { return r.verifyFlagship(ctx) })
	}
	if !r.profile.Flagship {
		return nil
	}
	event := TestEvent{Job: client.JobAgent, Subject: subject, State: Skipped}
	if !installed {
		event.Kind = "missing"
	}
	if r.flagshipErr != nil {
		event.State, event.Error = Failed, r.flagshipErr.Error()
	}
	r.console.Event(event)
	return nil
}
