package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
	"gaiad/internal/version"
	"gaiad/scheduler"
)

// askForSchedule gets a run its answer, and keeps Lemonade awake meanwhile.
func (d *daemon) askForSchedule(ctx context.Context, task scheduler.Task, emit func(string)) error {
	name := plain.Cut("schedule "+plain.Line(task.Schedule), 64)
	defer d.leases.Hold(name)()
	server, err := d.wakeForSchedule(ctx)
	if task.Agent != "" {
		return d.queryForSchedule(ctx, task, emit) // an agent may need no server of ours, and will say if it does
	}
	if err != nil {
		return err
	}
	model, err := d.scheduleModel(ctx, server)
	if err != nil {
		return err
	}
	// The run's limit began before the hold does, so the work never outlasts it.
	request := broker.Request{Model: model, Priority: client.Background, Holder: "host", Name: name, MaxHold: task.Limit}
	release, err := d.broker.Hold(ctx, request, nil)
	if err != nil {
		return err
	}
	defer release()
	chat := modelserver.ChatRequest{Model: model, Messages: []modelserver.Message{{Role: "user", Content: task.Prompt}}}
	for retried := false; ; retried = true {
		if server, err = d.wakeForSchedule(ctx); err != nil { // it may have gone while we queued
			return err
		}
		err = server.Chat(ctx, chat, emit)
		// This refusal comes before any token: someone outside the queue swapped the model out.
		if refusal, _ := errors.AsType[*modelserver.Error](err); retried || refusal == nil || refusal.Type != "model_not_loaded" {
			return err
		}
	}
}

// wakeForSchedule returns the server in use, waiting out a Lemonade that is slow after a sleep.
func (d *daemon) wakeForSchedule(ctx context.Context) (modelserver.Endpoint, error) {
	for deadline := time.Now().Add(time.Minute); ; {
		server, err := d.wakeServer(ctx)
		refusal, _ := errors.AsType[*fault.Error](err)
		if refusal == nil || refusal.RetryAfter == 0 || time.Now().After(deadline) {
			return server, err
		}
		select {
		case <-time.After(refusal.RetryAfter):
		case <-ctx.Done():
			return server, err
		}
	}
}

// scheduleModel chooses as GAIA does, among the models at hand: nobody is there to agree to a download.
func (d *daemon) scheduleModel(ctx context.Context, server modelserver.Endpoint) (string, error) {
	config, err := settings.LoadConfig(d.paths.Config)
	chosen := cmp.Or(config.LastModel, config.DefaultModel)
	if err != nil || (chosen != "" && server.External) {
		return chosen, err
	}
	models, err := server.Models(ctx)
	switch {
	case err != nil:
		return "", err
	case chosen == "":
		return modelserver.PickModel(models)
	case !slices.ContainsFunc(models, func(m modelserver.Model) bool { return m.Is(chosen) }):
		return "", fmt.Errorf("the model %s is not downloaded; download it, or change last_model or default_model with `gaiad config set`", chosen)
	}
	return chosen, nil
}

// queryForSchedule asks an agent through the relay. The agent takes the slot itself.
// With no session, it declines whatever needs a confirmation.
func (d *daemon) queryForSchedule(ctx context.Context, task scheduler.Task, emit func(string)) error {
	agent, err := d.agents.Ensure(ctx, task.Agent, client.EnsureRequest{})
	if err != nil {
		return err
	}
	query := client.Query{Query: task.Prompt, Priority: client.Background}
	if agent.APIVersion != nil && version.Compare(*agent.APIVersion, "2.6") >= 0 {
		query.CanAnswerQuestions = new(false)
	}
	for event, err := range client.New(d.record.URL(), d.record.Token).Query(ctx, task.Agent, query) {
		switch {
		case err != nil:
			return err
		case event.Type == "error":
			return errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
		case event.Type == "needs_input":
			return errors.New("the agent asked a question, which nobody is there to answer; make the prompt more exact")
		case event.Type == "needs_confirmation":
			d.events.Warn("schedule.declined", task.Schedule, "schedule %q cannot confirm %.64q, so %s held it back", task.Schedule, event.Action, task.Agent)
		case event.Type == "final":
			emit(event.Answer)
		}
	}
	return nil
}
