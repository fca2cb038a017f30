package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"gaiad/client"
	"gaiad/internal/plain"
)

// consoleUser shows a conversation: the answer on stdout, and all else on stderr.
type consoleUser struct {
	*app
	read   func(ctx context.Context, prompt string, secret bool) (string, error)
	silent bool // the answer and its reasoning are printed later, as JSON
	dim    bool
	meter  *meter

	midText, midReasoning bool // the last line of each is open
}

func (a *app) newConsoleUser() *consoleUser {
	return &consoleUser{
		app: a, meter: a.newMeter(), dim: os.Getenv("NO_COLOR") == "" && isTerminal(a.stderr) && enableEscapes(a.stderr),
		read: func(ctx context.Context, prompt string, secret bool) (string, error) {
			if secret {
				return a.promptSecret(ctx, prompt)
			}
			return a.promptLine(ctx, prompt)
		},
	}
}

func (u *consoleUser) Present() bool { return u.isInteractive() }

func (u *consoleUser) Init(ctx context.Context) error { return u.runDefaultInit(ctx) }

func (u *consoleUser) Text(piece string) {
	if piece == "" || u.silent {
		return
	}
	endLine(u.stderr, &u.midReasoning)
	u.midText = !strings.HasSuffix(piece, "\n")
	fmt.Fprint(u.stdout, plain.Text(piece))
}

func (u *consoleUser) Reasoning(piece string) {
	if piece == "" || u.silent {
		return
	}
	u.leaveText()
	u.midReasoning = !strings.HasSuffix(piece, "\n")
	if u.dim {
		fmt.Fprint(u.stderr, "\x1b[2m", plain.Text(piece), "\x1b[22m")
	} else {
		fmt.Fprint(u.stderr, plain.Text(piece))
	}
}

func (u *consoleUser) Note(message string) {
	u.leaveText()
	endLine(u.stderr, &u.midReasoning)
	u.note("%s", message)
}

func (u *consoleUser) Progress(done, total int64) { u.meter.Bar(done, total) }

func (u *consoleUser) Break() {
	u.meter.endBar()
	endLine(u.stdout, &u.midText)
	endLine(u.stderr, &u.midReasoning)
}

// leaveText makes room for stderr on a shared screen. An answer in a pipe gets no line break that it lacks.
func (u *consoleUser) leaveText() {
	if isTerminal(u.stdout) {
		endLine(u.stdout, &u.midText)
	}
}

func endLine(out io.Writer, open *bool) {
	if *open {
		fmt.Fprintln(out)
		*open = false
	}
}

func (u *consoleUser) Confirm(ctx context.Context, question string) bool {
	u.Break()
	if lead, last, found := strings.Cut(question, "\n"); found {
		u.note("%s", lead)
		question = last
	}
	answer, _ := u.read(ctx, question+" [y/N]", false)
	return isYes(answer)
}

func (u *consoleUser) Respond(ctx context.Context, event client.RunEvent) (string, error) {
	u.Break()
	u.note("%s", event.Question)
	for i, choice := range event.Options {
		u.note("  %d. %s", i+1, plain.Line(strings.TrimSuffix(cmp.Or(choice.Label, choice.Value)+": "+choice.Description, ": ")))
	}
	for {
		typed, err := u.read(ctx, ">", event.Sensitive)
		if err != nil {
			return "", err
		}
		if value, valid := answerOf(event, typed); valid {
			return value, nil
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
