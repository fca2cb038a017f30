package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"gaiad/internal/testkit"
)

func TestAFailedWriteChangesNothingAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "record")
	testkit.Check(t, Write(path, []byte("old")))
	private, err := IsPrivate(path)
	testkit.Equal(t, "private", private && err == nil, true)

	testkit.ErrorContains(t, WriteFrom(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half of the n")
		return errors.New("the disk is full")
	}), path, "the disk is full")
	testkit.Equal(t, "the content", testkit.ReadFile(t, path), "old")
	entries, _ := os.ReadDir(dir)
	testkit.Equal(t, "files", len(entries), 1)

	testkit.ErrorContains(t, Write(filepath.Join(dir, "deleted", "record"), nil), "cannot write")
}
