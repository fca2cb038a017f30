package main

import (
	"context"
	"slices"
	"strings"

	"gaiad/internal/plain"
	"gaiad/lemonade/setup"
)

func (f *initFlags) showPlan(ctx context.Context, a *app) error {
	preview, err := setup.MakePreview(ctx, a.paths, f.Options, a.setupDaemon)
	if err != nil {
		return err
	}
	if f.json {
		return a.printJSON(preview.View())
	}
	survey, plan := preview.Survey, preview.Plan
	switch pool := survey.Machine.Pool(); {
	case !survey.Reachable && survey.Server.External:
		a.say("The server at %s does not answer, so the chat model may change", survey.Server.BaseURL)
	case !survey.Reachable:
		a.say("Install Lemonade %s. The chat model is decided once it runs", preview.ServerVersion)
	case pool.GiB > 0:
		a.say("Memory for models: %.1f GiB (%s)", pool.GiB, pool.Source)
	}
	if len(plan.Backends) > 0 {
		a.say("Backends to install: %s", strings.Join(plan.Backends, ", "))
	}
	a.say("Models, %s to download:", plain.Bytes(setup.PendingBytes(plan.Models)))
	for _, line := range plan.Lines() {
		a.say("  %s", line)
	}
	if plan.Chat != "" {
		a.say("Chat model: %s", plan.Chat)
	}
	if preview.Request.Profile.Flagship && !preview.AgentInstalled {
		a.say("Install the flagship agent")
	}
	notes := slices.Concat(plan.Warnings, plan.Notes)
	if low := survey.CheckDisk(plan.Models); low != nil {
		notes = append(notes, low.Message)
	}
	if plan.Refusal != nil {
		notes = append(notes, plan.Refusal.Error())
	}
	for _, note := range notes {
		a.note("Note: %s", note)
	}
	return nil
}
