package models

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/internal/testkit"
)

func wholeModel(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	testkit.Check(t, gguf.Model{Reply: []string{"a"}}.Write(path))
	return testkit.ReadFile(t, path)
}

func check(content string) error { return checkGGUF(strings.NewReader(content), int64(len(content))) }

func TestAModelThatIsCutBeforeItsLastTensorIsRefused(t *testing.T) {
	const lastTensor, padding = 64 * 32 * 4, 32
	model := wholeModel(t)
	testkit.Check(t, check(model))
	for length := len("GGUF"); length < len(model)-lastTensor-padding; length += 61 {
		if err := check(model[:length]); !errors.Is(err, errIncomplete) {
			t.Fatalf("the first %d of %d bytes give %v", length, len(model), err)
		}
	}
	testkit.Equal(t, "a web page", check("<!DOCTYPE html>"), errNotGGUF)
	testkit.Equal(t, "a later version", check("GGUF\x04\x00\x00\x00"), nil)
}

func FuzzCheckGGUF(f *testing.F) {
	f.Add(wholeModel(f)[:6000])
	f.Fuzz(func(t *testing.T, content string) {
		if err := check(content); err != nil && !errors.Is(err, errIncomplete) && !errors.Is(err, errNotGGUF) {
			t.Errorf("it read past the end: %v", err)
		}
	})
}
