package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/models"
	"gaiad/internal/events"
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
	if task.Agent != "" {
		release := r.leases.Hold(name)
		defer release()
		_, _ = r.models.Wake(ctx) // an agent may need no server of ours, and will say if it does
		return r.askAgent(ctx, task, emit)
	}
	// The run's limit began before the hold does, so the work never outlasts it.
	request := broker.Request{Model: task.Model, Priority: client.Background, Holder: hostCaller, Name: name, MaxHold: task.Limit}
	question := models.Question{Messages: []modelserver.Message{{Role: "user", Content: task.Prompt}}, NoInterrupt: task.NoInterrupt}
	question.Check = func(server modelserver.Endpoint, model string) error {
		if task.Model == "" || server.External {
			return nil
		}
		return requireDownloaded(ctx, server, model)
	}
	answer, err := r.models.Ask(ctx, request, question)
	*task.Details = scheduler.Details{Reasoning: answer.Reasoning, Cut: answer.Cut()}
	emit(answer.Text)
	return err
}

// requireDownloaded keeps Lemonade from fetching a model: nobody is there to agree to that.
func requireDownloaded(ctx context.Context, server modelserver.Endpoint, model string) error {
	downloaded, err := server.Models(ctx)
	if err != nil {
		return err
	}
	if _, found := modelserver.Find(downloaded, model); !found {
		return fmt.Errorf("the model %s is not downloaded; download it with `gaiad models pull`, or add the schedule with another --model", model)
	}
	return nil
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
