package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"gaiad/internal/plain"
)

var keyboard = bufio.NewReader(os.Stdin)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// personPresent reports whether someone can see a question and type an answer.
func personPresent() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

// promptLine asks on stderr and returns the trimmed answer. Ctrl+C ends the wait.
func promptLine(ctx context.Context, question string) (string, error) {
	return prompt(ctx, question, func() (string, error) { return keyboard.ReadString('\n') })
}

// promptSecret is promptLine without the echo.
func promptSecret(ctx context.Context, question string) (string, error) {
	fd := int(os.Stdin.Fd())
	if state, err := term.GetState(fd); err == nil {
		defer func() { _ = term.Restore(fd, state) }() // Ctrl+C must not leave the echo off
	}
	defer fmt.Fprintln(os.Stderr)
	return prompt(ctx, question, func() (string, error) {
		answer, err := term.ReadPassword(fd)
		return string(answer), err
	})
}

func prompt(ctx context.Context, question string, read func() (string, error)) (string, error) {
	fmt.Fprint(os.Stderr, plain.Text(question), " ")
	answer, err := interruptibly(ctx, read)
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
func confirm(ctx context.Context, question string) bool {
	answer, _ := promptLine(ctx, question+" [y/N]")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
