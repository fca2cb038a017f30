package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"gaiad/client"
	"gaiad/daemon/gateway"
	"gaiad/daemon/models"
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
	models  *models.Manager
	gateway *gateway.Gateway
	leases  *leases.Registry
	agents  *sidecars.Supervisor
	self    *client.Client
	events  *events.Journal
}

func (r scheduleRunner) agentIDs() (ids []string) {
	for _, agent := range r.agents.List().Agents {
		ids = append(ids, agent.ID)
	}
	return ids
}

func (r scheduleRunner) run(ctx context.Context, task scheduler.Task) (scheduler.Answer, error) {
	name := plain.Cut("schedule "+plain.Line(task.Schedule), 64)
	release := r.leases.Hold(name)
	defer release()
	endExemption := r.models.Broker.Exempt(cmp.Or(task.Agent, name)) // the scheduler has deferred whatever should wait
	defer endExemption()
	if task.Agent == "" {
		return r.askModel(ctx, name, task)
	}
	if task.Model == "" { // so the agent starts while the server wakes
		return r.askAgent(ctx, task)
	}
	model, err := r.models.Prepare(ctx, models.Wanted{Name: task.Model, For: name, Allowed: models.Everything})
	// After any other failure, the agent may have a provider of its own, and will say if it has not.
	if status := fault.Status(err); status == http.StatusConflict || status == http.StatusForbidden {
		return scheduler.Answer{}, err
	}
	task.Model = cmp.Or(model.ID, task.Model)
	return r.askAgent(ctx, task)
}

func (r scheduleRunner) askModel(ctx context.Context, name string, task scheduler.Task) (scheduler.Answer, error) {
	model := r.gateway.Endpoint(gateway.Caller{
		Allowed: models.Everything,
		Holder:  hostCaller, Name: name, Run: name, Priority: client.Background, Fallback: models.ChatModel,
		NoInterrupt: task.NoInterrupt, MaxHold: task.Limit, // the run's limit began before the hold does, so the hold cuts no run short
	})
	question := []modelserver.Message{{Role: "user", Content: task.Prompt}}
	answer, err := model.Chat(ctx, modelserver.ChatRequest{Model: task.Model, Messages: question}, nil)
	return scheduler.Answer{Text: answer.Text, Reasoning: answer.Reasoning, Cut: answer.Cut()}, err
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
func (r scheduleRunner) askAgent(ctx context.Context, task scheduler.Task) (scheduler.Answer, error) {
	var loading sync.WaitGroup
	loading.Go(func() { r.readyModel(ctx, task) })
	agent, err := r.agents.Ensure(ctx, task.Agent, client.EnsureRequest{})
	loading.Wait()
	if err != nil {
		return scheduler.Answer{}, err
	}
	query := client.Query{Query: task.Prompt, Model: task.Model, Priority: client.Background, Client: "schedule " + task.Schedule}
	acted := false
	final, err := askUnattended(ctx, r.self, r.agents, agent, query, task.Allow, func() { acted = true })
	if errors.Is(err, client.ErrHeldBack) {
		r.events.Warn("schedule.declined", task.Schedule, "schedule %q: %v", task.Schedule, err)
	}
	return scheduler.Answer{Text: final.Answer, Cut: final.FinishReason == modelserver.FinishLength, Acted: acted}, err
}
