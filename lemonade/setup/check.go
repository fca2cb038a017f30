package setup

import (
	"context"
	"os"

	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// The stages at which Check finds work to do.
const (
	StageSetup  = "setup"  // something is not installed
	StageServer = "server" // the server does not start or answer
	StageLoad   = "load"   // a model does not work
)

// Readiness is what Check found.
type Readiness struct {
	Ready           bool          `json:"ready"`
	Stage           *string       `json:"stage"`   // of the first reason
	Reasons         []string      `json:"reasons"` // empty exactly when ready
	Warnings        []string      `json:"warnings"`
	AgentMissing    bool          `json:"agent_missing"`
	NoAgentBuild    bool          `json:"no_agent_build"`
	ModelListUnread bool          `json:"model_list_unread"`
	Models          []ModelReport `json:"models"` // filled with Options.Load
}

// ModelReport is how the test of one model went.
type ModelReport struct {
	ID         string   `json:"id"`
	Role       string   `json:"role"`
	SizeGB     *float64 `json:"size_gb"`
	Loaded     bool     `json:"loaded"`
	Error      *string  `json:"error"`
	Downloaded bool     `json:"downloaded"`
	Kind       *string  `json:"kind"`
}

func (r *Readiness) lacks(stage, reason string) {
	if r.Ready {
		r.Ready, r.Stage = false, &stage
	}
	r.Reasons = append(r.Reasons, reason)
}

// Check says whether Run has anything to do. It downloads and saves nothing, but starts a stopped Lemonade.
func Check(ctx context.Context, paths home.Paths, options Options, connect Connect, console Console) (Readiness, error) {
	found := Readiness{Ready: true, Reasons: []string{}, Warnings: []string{}, Models: []ModelReport{}}
	r, err := newRun(paths, options, connect, console)
	if err != nil {
		return found, err
	}
	defer r.close()
	if len(r.profile.Models) == 0 {
		if _, err := os.Stat(r.serverList()); err != nil {
			found.lacks(StageSetup, r.serverList()+" does not exist")
		}
	} else if r.checkServer(ctx, &found) {
		r.checkModels(ctx, &found)
	}
	r.checkFlagship(&found)
	if found.Ready && r.Load && !r.SkipModels && len(r.profile.Models) > 0 {
		if err := r.testFlagship(ctx); err != nil {
			found.lacks(StageLoad, err.Error())
		}
	}
	return found, context.Cause(ctx)
}

// checkServer reports whether the server could be surveyed.
func (r *run) checkServer(ctx context.Context, found *Readiness) bool {
	var err error
	r.survey.Choices, err = settings.LoadChoices(r.paths.Config)
	if err == nil {
		err = r.pickServer(ctx)
	}
	if err != nil {
		found.lacks(StageSetup, err.Error())
		return false
	}
	if r.external == nil && len(lemonade.Installed(r.paths)) == 0 {
		found.lacks(StageSetup, "Lemonade is not installed")
		return false
	}
	server, err := r.server(ctx)
	if err == nil {
		err = r.takeSurvey(ctx, server)
		found.ModelListUnread = err != nil
	}
	if err != nil {
		found.lacks(StageServer, err.Error())
	}
	return err == nil
}

func (r *run) checkModels(ctx context.Context, found *Readiness) {
	r.plan = r.survey.Plan(r.request())
	if r.plan.Refusal != nil {
		found.lacks(StageSetup, r.plan.Refusal.Error())
	}
	found.Warnings = append(found.Warnings, r.plan.Warnings...)
	if r.ChatModel != "" && !r.survey.Model(r.ChatModel).Obtainable() {
		found.lacks(StageSetup, "the server does not know the model "+r.ChatModel)
	}
	for _, spec := range r.plan.Backends {
		lack := "the backend " + spec + " is not installed"
		if r.Load {
			found.lacks(StageSetup, lack) // a load would download it
		} else {
			found.Warnings = append(found.Warnings, lack+", so the first load will download it")
		}
	}
	if r.SkipModels {
		return
	}
	for _, m := range r.plan.Missing() {
		found.lacks(StageSetup, "the model "+m.ID+" is not downloaded")
	}
	if r.Load {
		r.loadModels(ctx, found)
	}
}

func (r *run) loadModels(ctx context.Context, found *Readiness) {
	installed := found.Ready
	for _, m := range r.plan.Models {
		report := ModelReport{ID: m.ID, Role: string(m.Job), Downloaded: m.Downloaded}
		if m.Bytes > 0 {
			report.SizeGB = new(float64(m.Bytes) / 1e9)
		}
		if installed && m.Downloaded {
			err := r.testModel(ctx, m)
			report.Loaded = err == nil
			if err != nil {
				report.Error, report.Kind = new(err.Error()), new(failureKind(err))
				found.lacks(StageLoad, m.ID+" does not work: "+err.Error())
			}
		}
		found.Models = append(found.Models, report)
	}
}
