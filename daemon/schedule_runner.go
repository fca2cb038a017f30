package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/models"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/leases"
	"gaiad/scheduler"
	"gaiad/sidecars"
)

// scheduleRunner gets a schedule's run its answer, from the model or from an agent.
type scheduleRunner struct {
	models *models.Manager
	leases *leases.Registry
	agents *sidecars.Supervisor
	self   *client.Client
	events *events.Journal
}

func (r scheduleRunner) agentIDs() (ids []string) {
	for _, agent := range r.agents.List().Agents {
		ids = append(ids, agent.ID)
	}
	return ids
}

func (r scheduleRunner) run(ctx context.Context, task scheduler.Task, emit func(string)) error {
	name := plain.Cut("schedule "+plain.Line(task.Schedule), 64)
	if task.Model != "" {
		model, err := r.models.Prepare(ctx, task.Model, name)
		switch {
		case err == nil:
			task.Model = model
		case task.Agent == "" || fault.Status(err) == http.StatusConflict: // an agent may have a provider of its own
			return err
		}
	}
	if task.Agent != "" {
		release := r.leases.Hold(name)
		defer release()
		return r.askAgent(ctx, task, emit)
	}
	// The run's limit began before the hold does, so the hold cuts no run short.
	request := broker.Request{Model: task.Model, Priority: client.Background, Holder: hostCaller, Name: name, MaxHold: task.Limit}
	question := models.Question{Messages: []modelserver.Message{{Role: "user", Content: task.Prompt}}, NoInterrupt: task.NoInterrupt}
	answer, err := r.models.Ask(ctx, request, question)
	*task.Details = scheduler.Details{Reasoning: answer.Reasoning, Cut: answer.Cut()}
	emit(answer.Text)
	return err
}

// readyModel ignores failures, since an agent may need no server of ours, and will say if it does.
// A flagship that finds no model would load it at one size, and then at another.
func (r scheduleRunner) readyModel(ctx context.Context, task scheduler.Task) {
	server, err := r.models.Wake(ctx)
	if err != nil || server.External || task.Agent != "gaia" {
		return
	}
	if model := cmp.Or(task.Model, sidecars.ModelsOfFlagship(r.models.Paths).Chat); model != "" {
		_, _ = r.models.Load(ctx, client.LoadRequest{Model: model}, client.Background, "a schedule needs it")
	}
}

// askAgent asks an agent through the relay. The agent takes the slot itself.
func (r scheduleRunner) askAgent(ctx context.Context, task scheduler.Task, emit func(string)) error {
	var loading sync.WaitGroup
	loading.Go(func() { r.readyModel(ctx, task) })
	agent, err := r.agents.Ensure(ctx, task.Agent, client.EnsureRequest{})
	loading.Wait()
	if err != nil {
		return err
	}
	query := client.Query{Query: task.Prompt, Model: task.Model, Priority: client.Background, Client: "schedule " + task.Schedule}
	final, err := askUnattended(ctx, r.self, agent, query, task.Allow)
	if errors.Is(err, client.ErrHeldBack) {
		r.events.Warn("schedule.declined", task.Schedule, "schedule %q: %v", task.Schedule, err)
	}
	task.Details.Cut = final.FinishReason == modelserver.FinishLength
	emit(final.Answer)
	return err
}
