//go:build unix

package keyring

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// keychain is macOS's store, reached through its security tool so that no cgo is needed.
// Secrets pass through pipes only, in hexadecimal on the way in: a chunk header starts with a NUL.
type keychain struct {
	ctx  context.Context
	tool string
}

const (
	itemNotFound = 44   // the tool's exit code
	maxLine      = 4095 // the tool would run the rest of a longer line as another command
)

func (k keychain) close() {}

func (k keychain) get(name string) (string, error) {
	// -g marks a value that it prints in hexadecimal. With -w it could be taken for the text itself.
	report, err := k.run("", "find-generic-password", "-s", service, "-a", name, "-g")
	if err != nil {
		return "", err
	}
	return parsePassword(report)
}

func (k keychain) set(name, value string) error {
	line := fmt.Sprintf("add-generic-password -U -s %s -a %q -X \"%x\"\n", service, name, value)
	if len(line) > maxLine {
		return errors.New("the secret is too long for the keychain tool")
	}
	_, err := k.run(line, "-i")
	return err
}

func (k keychain) remove(name string) error {
	_, err := k.run("", "delete-generic-password", "-s", service, "-a", name)
	return err
}

// run returns the tool's stderr, which can hold a secret and so stays out of errors.
func (k keychain) run(input string, args ...string) (string, error) {
	var report strings.Builder
	cmd := exec.CommandContext(k.ctx, k.tool, args...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &report, time.Second
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == itemNotFound && input == "" {
		return "", ErrNotFound
	}
	if err != nil {
		return "", fmt.Errorf("the keychain is locked or refused access (security: %w)", err)
	}
	return report.String(), nil
}

// parsePassword reads `password: "text"`, or `password: 0x74657874  "text"` for one that is not plain ASCII.
func parsePassword(report string) (string, error) {
	for line := range strings.Lines(report) {
		value, found := strings.CutPrefix(strings.TrimSpace(line), "password:")
		value = strings.TrimSpace(value)
		switch {
		case !found:
		case value == "":
			return "", nil
		case len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"':
			return value[1 : len(value)-1], nil
		case strings.HasPrefix(value, "0x"):
			digits, _, _ := strings.Cut(value[2:], " ")
			if raw, err := hex.DecodeString(digits); err == nil {
				return string(raw), nil
			}
		}
	}
	return "", errors.New("cannot read what the keychain tool printed")
}
