// Package testkit holds the few helpers that the tests of several packages share.
package testkit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait in a test. It is long, so that a busy machine fails nothing.
const Patience = 60 * time.Second

// Eventually waits until condition holds. what completes the sentence "gave up waiting until ...".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	EventuallyAfter(t, 0, what, condition)
}

// EventuallyAfter is Eventually for a condition that gaiad itself may put off for a while.
func EventuallyAfter(t testing.TB, delay time.Duration, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(delay + Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

// Contains fails the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// ErrorContains fails the test unless err is an error whose text has every part.
func ErrorContains(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	Contains(t, err.Error(), parts...)
}

// WriteFile creates a file and its folders, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Check(t, err)
	return string(content)
}

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
