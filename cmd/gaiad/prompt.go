package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// terminalLine is where Linux silently cuts a typed line.
const terminalLine = 4095

// isTerminal takes one of the app's streams.
func isTerminal[Stream any](stream Stream) bool {
	file, isFile := any(stream).(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// isInteractive reports whether someone can see a question and type an answer.
func (a *app) isInteractive() bool { return isTerminal(a.stdin) && isTerminal(a.stderr) }

// promptLine asks on stderr and returns the trimmed answer. Ctrl+C ends the wait.
func (a *app) promptLine(ctx context.Context, question string) (string, error) {
	return a.prompt(ctx, question, func() (string, error) { return a.keyboard.ReadString('\n') })
}

// promptSecret is promptLine without the echo.
func (a *app) promptSecret(ctx context.Context, question string) (string, error) {
	if !isTerminal(a.stdin) {
		return a.promptLine(ctx, question)
	}
	fd := int(a.stdin.(*os.File).Fd())
	if state, err := term.GetState(fd); err == nil {
		defer func() { _ = term.Restore(fd, state) }() // Ctrl+C must not leave the echo off
	}
	defer fmt.Fprintln(a.stderr)
	return a.prompt(ctx, question, func() (string, error) {
		answer, err := term.ReadPassword(fd)
		return string(answer), err
	})
}

func (a *app) prompt(ctx context.Context, question string, read func() (string, error)) (string, error) {
	fmt.Fprint(a.stderr, plain.Text(question), " ")
	answer, err := interruptibly(ctx, read)
	if err == nil && isTerminal(a.stdin) && len(answer) >= terminalLine {
		return "", fault.Errorf("the terminal cuts a line at %d bytes, so this one may not be whole", terminalLine).
			Fix("give less, or send it through a pipe")
	}
	return strings.TrimSpace(answer), err
}

// interruptibly lets Ctrl+C end a read of stdin, which nothing can cancel.
func interruptibly(ctx context.Context, read func() (string, error)) (string, error) {
	var answer string
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// confirm asks a yes-or-no question. Anything but a yes, the end of input included, is a no.
func (a *app) confirm(ctx context.Context, question string) bool {
	answer, _ := a.promptLine(ctx, question+" [y/N]")
	return isYes(answer)
}

func isYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
