package models

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/internal/modelfile"
	"gaiad/internal/testkit"
)

func checkGGUF(path string) error {
	_, err := new(Manager).readParts(path)
	return err
}

func wholeModel(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "model.gguf")
	testkit.Check(t, gguf.Model{Reply: []string{"a"}}.Write(path))
	return testkit.ReadFile(t, path)
}

func TestAModelThatIsCutAnywhereIsRefused(t *testing.T) {
	model := wholeModel(t)
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "model.gguf"), model)
	testkit.Check(t, checkGGUF(path))
	for length := len(model) - 1; length >= len("GGUF"); length -= 487 {
		testkit.Check(t, os.Truncate(path, int64(length)))
		if err := checkGGUF(path); !errors.Is(err, modelfile.ErrIncomplete) {
			t.Fatalf("the first %d of %d bytes give %v", length, len(model), err)
		}
	}
	testkit.ErrorContains(t, checkGGUF(testkit.WriteFile(t, path, "<!DOCTYPE html>")), modelfile.ErrNotGGUF.Error())
	testkit.Equal(t, "a later version", checkGGUF(testkit.WriteFile(t, path, "GGUF\x04\x00\x00\x00")), nil)
}

// FuzzCheckGGUF looks for a header that makes the reader panic.
func FuzzCheckGGUF(f *testing.F) {
	f.Add(wholeModel(f)[:6000])
	f.Fuzz(func(t *testing.T, content string) {
		_ = checkGGUF(testkit.WriteFile(t, filepath.Join(t.TempDir(), "model.gguf"), content))
	})
}
