package firstrun

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"gaiad/internal/fault"
	"gaiad/internal/safefile"
	"gaiad/lemonade"
	"gaiad/lemonade/setup"
)

// RunRequest asks for a run.
type RunRequest struct {
	SkipChatModel      bool     `json:"skip_chat_model"` // chat runs in the cloud
	AcknowledgeLowDisk bool     `json:"acknowledge_low_disk"`
	KeepTrying         bool     `json:"keep_trying"`      // wait two minutes for a lost connection
	ExtraModels        []string `json:"extra_models"`     // ids of the catalog, to download and test as well
	GAIALemonade       bool     `json:"gaia_lemonade"`    // switch to GAIA's own server
	ServerOnly         bool     `json:"server_only"`      // stop once the server runs
	UpgradeEmbedded    bool     `json:"upgrade_embedded"` // replace the server with the wanted version, and fetch no model
}

func (r RunRequest) options() setup.Options {
	return setup.Options{
		Profile: setup.DefaultProfile, SkipChatModel: r.SkipChatModel, AllowLowDisk: r.AcknowledgeLowDisk, KeepTrying: r.KeepTrying,
		OwnServer: r.GAIALemonade, ServerOnly: r.ServerOnly || r.UpgradeEmbedded, Upgrade: r.UpgradeEmbedded,
		AcknowledgeNoFit: true, // that was asked when the model was chosen
	}
}

// command is the nearest that `gaiad init` has.
func (r RunRequest) command() string {
	command := "gaiad init --yes"
	add := func(wanted bool, flag string) {
		if wanted {
			command += " " + flag
		}
	}
	add(r.SkipChatModel, "--skip-chat-model")
	add(r.AcknowledgeLowDisk, "--allow-low-disk")
	add(r.GAIALemonade, "--gaia-lemonade")
	add(r.ServerOnly || r.UpgradeEmbedded, "--skip-models")
	return command
}

// Run begins a run, after the checks that a person may have to answer.
func (s *Service) Run(ctx context.Context, request RunRequest) (SetupStatus, error) {
	options := request.options()
	switch {
	case request.ServerOnly && request.UpgradeEmbedded:
		return SetupStatus{}, fault.New(http.StatusUnprocessableEntity, "server_only and upgrade_embedded cannot go together")
	case options.ServerOnly && len(request.ExtraModels) > 0:
		return SetupStatus{}, fault.New(http.StatusUnprocessableEntity, "extra_models cannot go with server_only or upgrade_embedded")
	}
	err := s.checkFree("")
	var plan setup.Plan
	if err == nil && !options.ServerOnly {
		plan, options.ExtraModels, err = s.checkRun(ctx, request)
	}
	if err != nil {
		return SetupStatus{}, err
	}
	life, end, err := s.begin("", func() { s.state, s.progress = setup.Running, request.firstProgress(plan) })
	if err != nil {
		return SetupStatus{}, err
	}
	go s.run(life, options, end)
	return s.Status(), nil
}

func (s *Service) checkRun(ctx context.Context, request RunRequest) (plan setup.Plan, extra []string, err error) {
	preview, err := s.preview(ctx, request.options(), &request.SkipChatModel, true)
	if err != nil {
		return plan, nil, err
	}
	catalog := preview.Catalog()
	for _, id := range request.ExtraModels {
		entry, err := findEntry(catalog, id)
		if err != nil {
			return plan, nil, err
		}
		if !slices.Contains(extra, entry.ID) {
			extra = append(extra, entry.ID)
		}
	}
	preview.Request.Extra = extra
	plan = preview.Survey.Plan(preview.Request)
	if err := plan.HardRefusal(); err != nil {
		return plan, nil, fault.New(http.StatusConflict, "%w", err)
	}
	if low := preview.Survey.CheckDisk(plan.Models); low != nil && !request.AcknowledgeLowDisk {
		return plan, nil, low
	}
	return plan, extra, nil
}

func (r RunRequest) firstProgress(plan setup.Plan) *Progress {
	p := newProgress()
	p.Text, p.Command = "Starting", r.command()
	p.SkipChatModel, p.GAIALemonade, p.ServerOnly, p.UpgradeEmbedded = r.SkipChatModel, r.GAIALemonade, r.ServerOnly, r.UpgradeEmbedded
	p.Steps = []SetupStep{{Key: "server", Label: "Start the model server", Status: setup.Active}}
	if !r.options().ServerOnly {
		p.Steps = append(p.Steps,
			SetupStep{Key: "models", Label: "Download the models", Status: setup.Pending},
			SetupStep{Key: "finish", Label: "Test GAIA", Status: setup.Pending})
	}
	p.addPlan(plan)
	return p
}

func (s *Service) run(ctx context.Context, options setup.Options, end func(show func())) {
	s.Events.Info("setup.started", "", "setting up: a client asked for that")
	console := &console{Service: s, log: "check"}
	err := setup.Run(ctx, s.Paths, options, s.connect, console)
	if err == nil && !options.ServerOnly {
		err = s.markInitialized()
	}
	state, problem := setup.Ready, s.problemOf(err)
	switch {
	case err == nil:
		s.Events.Info("setup.ready", "", "setup is done")
	case ctx.Err() != nil:
		state, err, problem = setup.Cancelled, nil, nil
		s.Events.Info("setup.cancelled", "", "setup was cancelled")
	default:
		state = setup.Failed
		s.Events.Warn("setup.failed", "", "setup failed: %s", fault.WithoutLogTail(err))
	}
	end(func() {
		s.state, s.progress.Problem = state, problem
		s.progress.finish(state, err)
	})
}

// markInitialized tells GAIA's Agent UI that this is no first run.
func (s *Service) markInitialized() error {
	folder := filepath.Join(s.Paths.Root, "chat")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(folder, "initialized"), []byte("ready"))
}

func (s *Service) problemOf(err error) *SetupProblem {
	target, unreadable := lemonade.Choose(s.Paths)
	if !setup.IsDown(err) || unreadable != nil || target.BaseURL == "" {
		return nil
	}
	return &SetupProblem{
		Kind: "server_unreachable", Message: "The model server at " + target.BaseURL + " does not answer.",
		Start:   "Start that server, then try again.",
		UseGAIA: "gaiad init --gaia-lemonade", SwitchHint: "GAIA can run a model server of its own instead.",
	}
}

// finish leaves nothing looking as if it were under way.
func (p *Progress) finish(state setup.State, err error) {
	p.Text, p.Percent = "Setup is "+string(state), nil
	if err != nil {
		p.Text, p.Error = "Setup has failed", new(err.Error())
	}
	if step := p.activeStep(); step != nil {
		step.Status = state
		if state == setup.Ready {
			step.Status = setup.Done
		}
	}
	p.Tests = slices.DeleteFunc(p.Tests, func(test setup.TestEvent) bool { return test.State == setup.Running })
	for i := range p.Models {
		switch row := &p.Models[i]; row.State {
		case setup.Queued, setup.Downloading:
			row.settle(setup.Cancelled)
		case setup.Verifying:
			row.settle(setup.Unchecked)
		}
	}
}
