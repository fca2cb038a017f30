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

	"gaiad/internal/fault"
)

// keychain is macOS's store, reached through its security tool so that no cgo is needed.
// Secrets pass through pipes only, in hexadecimal on the way in: a chunk header starts with a NUL.
type keychain struct {
	ctx   context.Context
	tool  string
	cache keychainCache
}

const maxLine = 4095 // the tool would run the rest of a longer line as another command

// The tool exits with the low byte of an OSStatus.
const (
	itemNotFound = 44  // errSecItemNotFound
	authFailed   = 51  // errSecAuthFailed
	userCanceled = 128 // errSecUserCanceled
)

var errDenied = fault.Errorf("access to the keychain was denied").Fix("run `gaiad restart` to be asked again, and choose Always Allow")

func (k keychain) close() {}

// get reads the secret only if the item has changed. Reading its attributes needs no permission.
func (k keychain) get(name string) (string, error) {
	attributes, _, err := k.run("", "find-generic-password", "-s", service, "-a", name)
	if last, found := k.cache[name]; found && err == nil && last.holdsFor(attributes) {
		return last.value, last.denial
	}
	delete(k.cache, name)
	if err != nil {
		return "", err
	}
	dated := awaitNextSecond(k.ctx, attributes)
	value, err := k.readSecret(name)
	if (err == nil && dated) || errors.Is(err, errDenied) {
		k.cache[name] = keychainRead{attributes: attributes, value: value, denial: err, at: time.Now()}
	}
	return value, err
}

func (k keychain) readSecret(name string) (string, error) {
	// -g marks a value that it prints in hexadecimal. With -w it could be taken for the text itself.
	_, report, err := k.run("", "find-generic-password", "-s", service, "-a", name, "-g")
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
	delete(k.cache, name)
	_, _, err := k.run(line, "-i")
	return err
}

func (k keychain) remove(name string) error {
	delete(k.cache, name)
	_, _, err := k.run("", "delete-generic-password", "-s", service, "-a", name)
	return err
}

// run returns what the tool printed. Its stderr can hold a secret, and so stays out of errors.
func (k keychain) run(input string, args ...string) (stdout, stderr string, err error) {
	var output, report strings.Builder
	cmd := exec.CommandContext(k.ctx, k.tool, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &output, &report, time.Second
	err = cmd.Run()
	switch code := cmd.ProcessState.ExitCode(); {
	case err == nil:
		return output.String(), report.String(), nil
	case code == itemNotFound && input == "":
		return "", "", ErrNotFound
	case code == authFailed, code == userCanceled:
		return "", "", errDenied
	}
	return "", "", fmt.Errorf("the keychain is locked or refused access (security: %w)", err)
}

// parsePassword reads `password: "text"`, or `password: 0x74657874  "text"` for one that is not plain ASCII.
func parsePassword(report string) (string, error) {
	for line := range strings.Lines(report) {
		value, found := strings.CutPrefix(strings.TrimSpace(line), "password:")
		value = strings.TrimSpace(value)
		switch {
		case !found:
			continue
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
