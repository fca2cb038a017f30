// Package setup takes a home from nothing to a working model. It surveys the server (survey.go), plans what is
// missing (plan.go), and has the daemon carry that out, in `gaiad init` and behind the setup routes alike. Every step is
// skipped if it is done, so a second run resumes.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
	"gaiad/lemonade"
)

// Console is how setup speaks to whoever runs it. GAIA's apps read some of the lines, so the
// prefixes "Step n/m:", "Downloading:", "Chat model:" and "❌" and the steps' titles must stay.
type Console interface {
	lemonade.InstallProgress
	// Event reports to a program.
	Event(Event)
	// Confirm asks before a large download.
	Confirm(ctx context.Context, question string) bool
}

// Options are what a person asks of Run or Check.
type Options struct {
	Profile      string
	SkipModels   bool
	AllowLowDisk bool

	SkipChatModel    bool     // chat runs in the cloud
	ExtraModels      []string // to download and test as well
	ForceModels      bool     // download them even if they are there
	AcknowledgeNoFit bool     // download a default_model that is too large for the memory
	KeepTrying       bool     // wait for a lost connection to come back
	ServerOnly       bool     // stop once the server runs
	Upgrade          bool     // replace a running Lemonade with the wanted version

	ServerURL string           // use this external server; Run saves the choice
	ServerKey string           // its key, which Run puts in the credential store
	OwnServer bool             // go back to GAIA's own Lemonade
	Release   lemonade.Release // the zero value is the one that the home wants

	// Offer is called before a chat model that the user did not choose is downloaded. It reports whether it has added models.
	Offer func(ctx context.Context, download string) (added bool, err error)

	Load      bool   // Check also tests each model
	ChatModel string // Check takes this for the default_model
}

// Validate finds the mistakes that show without looking at the home.
func (o Options) Validate() error {
	if _, _, err := lemonade.TypedURL(o.ServerURL); err != nil && o.ServerURL != "" {
		return fmt.Errorf("--lemonade-url %w", err)
	}
	_, err := FindProfile(o.Profile)
	return errors.Join(err, o.Release.Validate())
}

// run is the state that the steps of one Run or Check share.
type run struct {
	session
	Options
	profile Profile
	survey  Survey
	plan    Plan

	flagshipErr error
}

type step struct {
	phase Phase
	title string
	do    func(context.Context) error
}

func newRun(paths home.Paths, options Options, connect Connect, console Console) (*run, error) {
	profile, _ := FindProfile(options.Profile)
	return &run{session: session{paths: paths, console: console, connect: connect}, Options: options, profile: profile}, options.Validate()
}

func (r *run) request() Request {
	return Request{Profile: r.profile, ChatModel: r.ChatModel, SkipChat: r.SkipChatModel, Extra: r.ExtraModels}
}

func (r *run) takeSurvey(ctx context.Context, server modelserver.Endpoint) (err error) {
	r.survey, err = TakeSurvey(ctx, server, r.survey.Choices)
	var own lemonade.State
	if !server.External && textfile.ReadJSON(lemonade.StatePath(r.paths), &own) == nil {
		r.survey.LockLimit, _ = hardware.LockLimit(own.PID)
	}
	return err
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
		console.Event(StepEvent{Step: i + 1, Total: len(steps), Message: step.title, Phase: step.phase})
		err = step.do(ctx)
		if err != nil {
			break
		}
	}
	err = cmp.Or(err, r.flagshipErr)
	if err != nil {
		console.Event(ErrorEvent{Message: err.Error(), Err: err})
	}
	return err
}

func (r *run) steps() []step {
	if len(r.profile.Models) == 0 {
		return []step{{PhaseServer, "Preparing the list of MCP servers", r.writeServerList}}
	}
	steps := []step{{PhaseServer, "Starting Lemonade", r.startServer}}
	if r.ServerOnly {
		return steps
	}
	steps = append(steps, step{PhaseServer, "Checking the machine and its backends", r.prepareMachine})
	if !r.SkipModels {
		steps = append(steps, step{PhaseModels, "Downloading models", r.downloadModels})
	}
	if r.profile.Flagship {
		steps = append(steps, step{PhaseAgent, "Agent installation", r.installFlagship})
	}
	return append(steps, step{PhaseTests, "Verifying the setup", r.verify})
}

// component wraps work in the events that say how one part of the installation stands.
func (r *run) component(name string, work func() error) error {
	r.console.Event(ComponentEvent{Component: name, State: Active})
	err, state := work(), Done
	if err != nil {
		state = Failed
	}
	r.console.Event(ComponentEvent{Component: name, State: state, Err: err})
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
		r.survey.Choices, err = settings.LoadChoices(r.paths.Config)
		if err != nil {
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
		if err := r.takeSurvey(ctx, server); err != nil {
			return err
		}
		r.console.Say("The model server at %s answers", server.BaseURL)
		if r.survey.Choices.ChatModel() == "" {
			r.survey.Catalog = server.WithoutRefusers(ctx, r.survey.Catalog)
		}
		if r.ServerURL != "" { // only an address that works is saved
			if err := r.saveChoice(ctx, r.ServerKey); err != nil {
				return err
			}
		}
		return r.checkDaemonHasKey(ctx)
	})
}

// prepareMachine refuses all that it can before the first byte of a backend or a model is fetched.
func (r *run) prepareMachine(ctx context.Context) error {
	r.plan = r.survey.Plan(r.request())
	if err := r.offerOthers(ctx); err != nil {
		return err
	}
	if err := r.plan.HardRefusal(); err != nil {
		return err
	}
	if r.plan.Refusal != nil && !r.AcknowledgeNoFit && !r.SkipModels {
		return fault.Errorf("%w", r.plan.Refusal).
			Fix("choose another default_model with `gaiad config set`, or add --acknowledge-no-fit to download it regardless")
	}
	for _, note := range slices.Concat(r.plan.Warnings, r.plan.Notes) {
		r.console.Say("Note: %s", note)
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
		for _, spec := range r.plan.Backends {
			if err := r.installBackend(ctx, spec); err != nil {
				return err
			}
		}
		return nil
	})
}

// saveProfile records what was set up. tested is the chat model that has just worked, if any.
func (r *run) saveProfile(tested string) error {
	changes := settings.Changes{"profile": r.profile.Name}
	if tested == modelid.GemmaNPUID {
		changes["default_device"] = "npu"
	}
	if tested != "" && r.plan.NewDefault {
		changes["default_model"] = tested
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
