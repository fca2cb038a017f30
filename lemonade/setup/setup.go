// Package setup takes a home from nothing to a working model. It runs in the command's process,
// as a client of the daemon and of Lemonade. Every step is skipped if it is done, so a second run resumes.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// Options are what a person asks of Run or Check.
type Options struct {
	Profile        string
	SkipModels     bool
	AllowLowDisk   bool
	Flagship       Flagship
	VerifyFlagship func(context.Context) error // has the installed flagship use the model; nil for no test

	ServerURL string           // use this external server; Run saves the choice
	ServerKey string           // its key, which Run puts in the credential store
	OwnServer bool             // go back to GAIA's own Lemonade
	Release   lemonade.Release // the zero value is the one that the home wants

	Load      bool   // Check also proves each model
	ChatModel string // Check takes this for the default_model
}

// Validate finds the mistakes that show without looking at the home.
func (o Options) Validate() error {
	if _, err := settings.NormalizeURL(o.ServerURL); err != nil && o.ServerURL != "" {
		return fmt.Errorf("--lemonade-url %w", err)
	}
	_, err := findProfile(o.Profile)
	return errors.Join(err, o.Release.Validate())
}

// run is the state that the steps of one Run or Check share.
type run struct {
	session
	Options
	profile profile
	survey  survey
	plan    plan

	reported    time.Time // of the last progress event
	flagshipErr error
}

type step struct {
	title string
	do    func(context.Context) error
}

func newRun(paths home.Paths, options Options, connect Connect, console Console) (*run, error) {
	profile, _ := findProfile(options.Profile)
	return &run{session: session{paths: paths, console: console, connect: connect}, Options: options, profile: profile}, options.Validate()
}

// Run sets the home up for a profile.
func Run(ctx context.Context, paths home.Paths, options Options, connect Connect, console Console) error {
	r, err := newRun(paths, options, connect, console)
	if err != nil {
		return err
	}
	defer r.close()
	steps := r.steps()
	for i, step := range steps {
		console.Say("Step %d/%d: %s", i+1, len(steps), step.title)
		console.Event("step", stepEvent{i + 1, len(steps), step.title})
		if err = step.do(ctx); err != nil {
			break
		}
	}
	if err = cmp.Or(err, r.flagshipErr); err != nil {
		console.Event("error", errorEvent{Message: err.Error()})
	}
	return err
}

func (r *run) steps() []step {
	if len(r.profile.models) == 0 {
		return []step{{"Preparing the list of MCP servers", r.writeServerList}}
	}
	steps := []step{{"Starting Lemonade", r.startServer}, {"Checking the machine and its backends", r.prepareMachine}}
	if !r.SkipModels {
		steps = append(steps, step{"Downloading models", r.downloadModels})
	}
	if r.profile.flagship {
		steps = append(steps, step{"Agent installation", r.installFlagship})
	}
	return append(steps, step{"Verifying the setup", r.verify})
}

// component wraps work in the events that say how one part of the installation stands.
func (r *run) component(name string, work func() error) error {
	r.console.Event("component", componentEvent{name, "active"})
	err, state := work(), "done"
	if err != nil {
		state = "failed"
	}
	r.console.Event("component", componentEvent{name, state})
	return err
}

func (r *run) pickServer(ctx context.Context) error {
	switch {
	case r.ServerURL != "":
		return r.useExternal(ctx, r.ServerURL, r.ServerKey)
	case r.OwnServer:
		return nil
	}
	return r.useCurrent()
}

func (r *run) startServer(ctx context.Context) error {
	return r.component("server", func() (err error) {
		if r.survey.choices, err = settings.LoadChoices(r.paths.Config); err != nil {
			return err
		}
		if err := r.pickServer(ctx); err != nil {
			return err
		}
		if r.external == nil {
			if err := r.installOwn(ctx); err != nil {
				return err
			}
		}
		if r.OwnServer {
			if err := r.saveChoice(ctx, ""); err != nil {
				return err
			}
		}
		server, err := r.server(ctx)
		if err != nil {
			return err
		}
		if r.survey, err = takeSurvey(ctx, server, r.survey.choices); err != nil {
			return err
		}
		r.console.Say("The model server at %s answers", server.BaseURL)
		if r.ServerURL != "" { // only an address that works is saved
			return r.saveChoice(ctx, r.ServerKey)
		}
		return nil
	})
}

func (r *run) installOwn(ctx context.Context) error {
	before := lemonade.Standalone(r.paths).Status(ctx).Embedded
	optional := len(before.Installed) > 0 && r.Release == (lemonade.Release{})
	if optional && before.WantedBy == "gaiad" && version.Compare(before.Installed[0], before.WantedVersion) > 0 {
		return nil // someone has chosen a newer one than our pin
	}
	installed, changed, err := lemonade.Install(ctx, r.paths, r.Release, r.console)
	switch {
	case changed:
		r.console.Say("Installed Lemonade %s", installed)
	case err != nil && optional && ctx.Err() == nil:
		r.console.Say("Note: going on with Lemonade %s: %v", before.Installed[0], err)
		return nil
	}
	return err
}

// prepareMachine refuses all that it can before the first byte of a backend or a model is fetched.
func (r *run) prepareMachine(ctx context.Context) (err error) {
	if r.plan, err = r.survey.plan(r.profile, ""); err != nil {
		return err
	}
	for _, warning := range r.plan.warnings {
		r.console.Say("Note: %s", warning)
	}
	if !r.SkipModels {
		if err := r.agreePlan(ctx); err != nil {
			return err
		}
	}
	if r.external != nil {
		r.console.Say("The backends of an external server are left to its owner")
		return nil
	}
	return r.component("backend", func() error {
		for _, spec := range r.plan.backends {
			if err := r.installBackend(ctx, spec); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *run) verify(ctx context.Context) error {
	r.console.Event("test", testEvent{Job: "server", Subject: "Lemonade", State: "passed"}) // it has answered the survey
	var failed []error
	chatModel := ""
	for _, m := range r.plan.models {
		if r.SkipModels {
			r.console.Event("test", testEvent{Job: m.job, Subject: m.id, State: "skipped"})
		} else if err := r.test(ctx, m); err != nil {
			failed = append(failed, fmt.Errorf("%s does not work: %w", m.id, err))
		} else if m.job == jobChat {
			chatModel = m.id
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w; the model server's log has the details", errors.Join(failed...))
	}
	if chatModel != "" {
		r.console.Say("Chat model: %s", chatModel)
	}
	if err := r.saveProfile(chatModel); err != nil || chatModel == "" {
		return err
	}
	return r.testFlagship(ctx)
}

func (r *run) test(ctx context.Context, m model) error {
	event, began := testEvent{Job: m.job, Subject: m.id, State: "running"}, time.Now()
	r.console.Event("test", event)
	err := r.prove(ctx, m)
	if event.State, event.Seconds = "passed", time.Since(began).Seconds(); err != nil {
		event.State, event.Error, event.Kind = "failed", err.Error(), failureKind(err)
		r.console.Say("❌ %s does not work", m.id)
	} else {
		r.console.Say("%s works (%.1f s)", m.id, event.Seconds)
	}
	r.console.Event("test", event)
	return err
}

// saveProfile records what was set up. proven is the chat model that has just worked, if any.
func (r *run) saveProfile(proven string) error {
	changes := settings.Changes{"profile": r.profile.name}
	if proven == gemmaNPU.id {
		changes["default_device"] = "npu"
	}
	if proven != "" && proven == r.plan.newDefault {
		changes["default_model"] = proven
	}
	return settings.Save(r.paths, changes)
}

func (r *run) serverList() string { return filepath.Join(r.paths.State, "mcp_servers.json") }

func (r *run) writeServerList(context.Context) error {
	if _, err := os.Lstat(r.serverList()); !errors.Is(err, fs.ErrNotExist) {
		r.console.Say("%s exists already", r.serverList())
		return err
	}
	if err := os.MkdirAll(r.paths.State, 0o700); err != nil {
		return err
	}
	r.console.Say("Writing %s", r.serverList())
	return safefile.Write(r.serverList(), []byte("{\n  \"mcpServers\": {}\n}\n"))
}
