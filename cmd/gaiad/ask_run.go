package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/plain"
)

// askedRun shows one run to the person or script that asked.
type askedRun struct {
	*app
	daemon         *client.Client
	agent, id      string
	attended       bool // someone can answer the agent
	takesDecisions bool // and the agent can be told what they decide

	printed    strings.Builder
	final      *client.RunEvent
	midLine    bool // the answer so far does not end in a newline
	lastStatus string
	heldBack   string // an action that was not allowed
	failedTool string // the last tool to report, if it failed
}

func (r *askedRun) follow(ctx context.Context, query client.Query) error {
	defer r.endLine()
	for event, err := range r.daemon.Query(ctx, r.agent, query) {
		if err == nil {
			err = r.show(ctx, event)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case r.heldBack != "" && r.takesDecisions:
		return exitError{exitOther, fmt.Errorf("an action was held back: %s", r.heldBack)}
	case r.heldBack != "" && r.attended:
		return exitError{exitOther, fmt.Errorf("an action was held back: %s; %s cannot take a confirmation from `gaiad ask`", r.heldBack, r.agent)}
	case r.heldBack != "":
		return exitError{exitOther, fmt.Errorf("an action was held back: %s; ask at a terminal to confirm it", r.heldBack)}
	case r.failedTool != "":
		return exitError{exitFailure, fmt.Errorf("the agent's tool %s failed; see `gaiad logs --agent %s`", r.failedTool, r.agent)}
	}
	return nil
}

func (r *askedRun) show(ctx context.Context, event client.RunEvent) error {
	switch event.Type {
	case "token":
		r.print(event.Delta)
	case "status":
		r.progress(event.Message)
	case "tool_call":
		r.progress("Using " + event.Tool)
	case "tool_result":
		r.noteResult(event)
	case "needs_confirmation":
		return r.decide(ctx, event)
	case "needs_input":
		return r.respond(ctx, event)
	case "error":
		return errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
	case "final":
		r.final = &event
		r.printRest(event.Answer)
	}
	return nil
}

func (r *askedRun) print(text string) {
	if text != "" {
		r.printed.WriteString(text)
		r.midLine = !strings.HasSuffix(text, "\n")
		fmt.Fprint(r.stdout, plain.Text(text))
	}
}

// printRest prints what the final answer has beyond the tokens, which may be none of it or all.
func (r *askedRun) printRest(answer string) {
	streamed := r.printed.String()
	if rest, continues := strings.CutPrefix(answer, streamed); continues {
		r.print(rest)
	} else if !strings.Contains(streamed, strings.TrimSpace(answer)) {
		r.endLine()
		r.print(answer)
	}
}

func (r *askedRun) endLine() {
	if r.midLine {
		fmt.Fprintln(r.stdout)
		r.midLine = false
	}
}

func (r *askedRun) progress(message string) {
	if message == "" || message == r.lastStatus {
		return
	}
	r.lastStatus = message
	if isTerminal(r.stdout) {
		r.endLine()
	}
	r.note("%s", plain.Line(message))
}

func (r *askedRun) noteResult(event client.RunEvent) {
	var result struct {
		OK     *bool  `json:"ok"`
		Status string `json:"status"`
	}
	_ = json.Unmarshal(event.Data, &result) // a result can be any JSON
	switch {
	case result.OK != nil && *result.OK, result.Status == "ok", result.Status == "success":
		r.failedTool = ""
	case result.OK != nil, result.Status == "error", result.Status == "failed":
		r.failedTool = event.Tool
	}
}

func (r *askedRun) decide(ctx context.Context, event client.RunEvent) error {
	action := plain.Line(cmp.Or(event.Summary, event.Action, "unnamed"))
	if !r.takesDecisions {
		r.heldBack = action // the agent declines it by itself
		return nil
	}
	r.endLine()
	allowed := r.confirm(ctx, fmt.Sprintf("The agent wants to use %s: %s\nAllow it?", plain.Line(event.Action), action))
	if !allowed {
		r.heldBack = action
	}
	err := r.daemon.Decide(ctx, r.agent, r.id, event.ConfirmID, allowed)
	if refusal, ok := errors.AsType[*client.Error](err); ok && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusConflict) {
		r.heldBack = action + " (the agent was no longer waiting for the decision)"
		return nil // its last word is still to be read
	}
	return err
}

// servesDecisions asks the agent itself, as its version number may mean something else to it.
func servesDecisions(ctx context.Context, agent client.RunningAgent) bool {
	served, _ := contract.ServesRunRoute(ctx, orDash(agent.BaseURL), agent.Token, agent.ID, "tool_decision")
	return served // an agent that cannot be reached fails the query, with the reason
}

func (r *askedRun) respond(ctx context.Context, event client.RunEvent) error {
	if !r.attended {
		return exitError{exitFailure, fmt.Errorf("the agent has a question: %s; ask at a terminal to answer it", plain.Line(event.Question))}
	}
	r.endLine()
	r.note("%s", event.Question)
	for i, choice := range event.Options {
		r.note("  %d. %s", i+1, plain.Line(strings.TrimSuffix(cmp.Or(choice.Label, choice.Value)+": "+choice.Description, ": ")))
	}
	read := r.promptLine
	if event.Sensitive {
		read = r.promptSecret
	}
	for {
		typed, err := read(ctx, ">")
		if err != nil {
			return fmt.Errorf("the agent's question was not answered: %w", err)
		}
		if value, valid := answerOf(event, typed); valid {
			return r.daemon.Respond(ctx, r.agent, r.id, event.RequestID, value)
		}
	}
}

// answerOf takes a choice by its number, value or label, or else free text where that is allowed.
func answerOf(event client.RunEvent, typed string) (value string, valid bool) {
	for i, choice := range event.Options {
		if typed == strconv.Itoa(i+1) || typed == choice.Value || (typed != "" && strings.EqualFold(typed, choice.Label)) {
			return choice.Value, true
		}
	}
	return typed, typed != "" && (event.AllowFreeText || len(event.Options) == 0)
}
