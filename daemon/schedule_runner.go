package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/models"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/version"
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
		_, _ = r.models.Wake(ctx) // an agent may need no server of ours, and will say if it does
		return r.askAgent(ctx, task, emit)
	}
	// The run's limit began before the hold does, so the work never outlasts it.
	request := broker.Request{Model: task.Model, Priority: client.Background, Holder: hostCaller, Name: name, MaxHold: task.Limit}
	question := models.Question{Messages: []modelserver.Message{{Role: "user", Content: task.Prompt}}, NoInterrupt: task.NoInterrupt}
	answer, err := r.models.Ask(ctx, request, question)
	*task.Details = scheduler.Details{Reasoning: answer.Reasoning, Cut: answer.Cut()}
	emit(answer.Text)
	return err
}

// askAgent asks an agent through the relay. The agent takes the slot itself.
// With no session, it declines whatever needs a confirmation.
func (r scheduleRunner) askAgent(ctx context.Context, task scheduler.Task, emit func(string)) error {
	agent, err := r.agents.Ensure(ctx, task.Agent, client.EnsureRequest{})
	if err != nil {
		return err
	}
	query := client.Query{Query: task.Prompt, Model: task.Model, Priority: client.Background, Client: "schedule " + task.Schedule}
	if agent.APIVersion != nil && version.Compare(*agent.APIVersion, "2.6") >= 0 {
		query.CanAnswerQuestions = new(false)
	}
	for event, err := range r.self.Query(ctx, task.Agent, query) {
		switch {
		case err != nil:
			return err
		case event.Type == "error":
			return errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
		case event.Type == "needs_input":
			return errors.New("the agent asked a question, which nobody is there to answer; make the prompt more exact")
		case event.Type == "needs_confirmation":
			r.events.Warn("schedule.declined", task.Schedule, "schedule %q cannot confirm %.64q, so %s held it back", task.Schedule, event.Action, task.Agent)
		case event.Type == "final":
			task.Details.Cut = event.FinishReason == modelserver.FinishLength
			emit(event.Answer)
		}
	}
	return nil
}
