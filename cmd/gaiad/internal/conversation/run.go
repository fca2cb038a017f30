package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

// run follows the events of one query.
type run struct {
	daemon         *client.Client
	user           User
	agent, id      string
	takesDecisions bool // the agent can be told what the user decides

	text, reasoning strings.Builder
	final           client.RunEvent
	lastStatus      string
	usedTool        bool
	overflowed      bool   // it failed for want of context, and did nothing that a second try would repeat
	heldBack        string // an action that was not allowed
	failedTool      string // the last tool to report, if it failed
}

func (r *run) follow(ctx context.Context, query client.Query) error {
	defer r.user.Break()
	for event, err := range r.daemon.Query(ctx, r.agent, query) {
		if err == nil {
			err = r.handle(ctx, event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) handle(ctx context.Context, event client.RunEvent) error {
	switch event.Type {
	case "token":
		r.say(event.Delta)
	case "reasoning":
		r.reasoning.WriteString(event.Delta)
		r.user.Reasoning(event.Delta)
	case "status":
		r.noteStatus(event)
	case "tool_call":
		r.usedTool = true
		r.progress("Using " + event.Tool)
	case "tool_result":
		r.noteResult(event)
	case "needs_confirmation":
		return r.decide(ctx, event)
	case "needs_input":
		return r.respond(ctx, event)
	case "error":
		r.overflowed = (event.Kind == contract.KindOverflow || modelserver.SaysOverflow(event.Detail)) && !r.usedTool && r.text.Len() == 0
		return errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
	case "final":
		r.final = event
		r.sayRest(event.Answer)
	}
	return nil
}

func (r *run) say(piece string) {
	r.text.WriteString(piece)
	r.user.Text(piece)
}

// sayRest passes on what the final answer has beyond the tokens, which may be none of it or all.
func (r *run) sayRest(answer string) {
	streamed := r.text.String()
	if rest, continues := strings.CutPrefix(answer, streamed); continues {
		r.say(rest)
	} else if !strings.Contains(streamed, strings.TrimSpace(answer)) {
		r.user.Break()
		r.say(answer)
	}
}

func (r *run) noteStatus(event client.RunEvent) {
	if event.Phase == contract.PhaseRetract {
		r.reasoning.WriteString(r.text.String())
		r.text.Reset()
		r.user.Break()
	}
	if event.Phase != "reasoning" || r.reasoning.Len() == 0 { // a count of the words that are being shown
		r.progress(event.Message)
	}
}

func (r *run) progress(message string) {
	if message != "" && message != r.lastStatus {
		r.lastStatus = message
		r.user.Note(plain.Line(message))
	}
}

func (r *run) noteResult(event client.RunEvent) {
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

func (r *run) decide(ctx context.Context, event client.RunEvent) error {
	action := plain.Line(cmp.Or(event.Summary, event.Action, "unnamed"))
	if !r.takesDecisions {
		r.heldBack = action // the agent declines it by itself
		return nil
	}
	allowed := r.user.Confirm(ctx, fmt.Sprintf("The agent wants to use %s: %s\nAllow it?", plain.Line(event.Action), action))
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

func (r *run) respond(ctx context.Context, event client.RunEvent) error {
	if !r.user.Present() {
		return fault.Errorf("the agent has a question: %s", plain.Line(event.Question)).Fix("ask at a terminal to answer it")
	}
	value, err := r.user.Respond(ctx, event)
	if err != nil {
		return fmt.Errorf("the agent's question was not answered: %w", err)
	}
	return r.daemon.Respond(ctx, r.agent, r.id, event.RequestID, value)
}

// describe takes the tokens for an answer that the final event lacks, except from the built-in agent, whose run was then cancelled.
func (r *run) describe(answer *Answer) {
	answer.Text = r.final.Answer
	if answer.Text == "" && (r.agent != BuiltIn || r.final.Type == "") {
		answer.Text = r.text.String()
	}
	if strings.TrimSpace(answer.Text) == "" {
		answer.Text = ""
	}
	answer.Model, answer.Reasoning = cmp.Or(r.final.Model, answer.Model), r.reasoning.String()
	answer.Cut, answer.Usage = r.final.FinishReason == modelserver.FinishLength, r.final.Usage
}

// outcome is what went wrong in a run that reached its final event.
func (r *run) outcome() error {
	switch {
	case r.heldBack != "" && r.takesDecisions:
		return fmt.Errorf("%w: %s", ErrHeldBack, r.heldBack)
	case r.heldBack != "" && r.user.Present():
		return fmt.Errorf("%w: %s; %s cannot take a confirmation from gaiad", ErrHeldBack, r.heldBack, r.agent)
	case r.heldBack != "":
		return fault.Errorf("%w: %s", ErrHeldBack, r.heldBack).Fix("ask at a terminal to confirm it")
	case r.failedTool != "":
		return fault.Errorf("the agent's tool %s failed", r.failedTool).Fix("see `gaiad logs --agent %s`", r.agent)
	}
	return nil
}
