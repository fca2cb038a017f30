package custody

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gaiad/client"
	"gaiad/internal/testkit"
)

// TestAFullDisk runs itself again in a mount namespace of its own, where it can mount small disks.
func TestAFullDisk(t *testing.T) {
	const inNamespace = "GAIAD_TEST_IN_NAMESPACE"
	if os.Getenv(inNamespace) == "" {
		if output, err := exec.Command("unshare", "-rm", "true").CombinedOutput(); err != nil {
			t.Skipf("no private mounts here: %v: %s", err, output)
		}
		again := exec.Command("unshare", "-rm", os.Args[0], "-test.run=^TestAFullDisk$")
		again.Env = append(os.Environ(), inNamespace+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		return
	}
	onFullDisk := func(t *testing.T, withBackup bool) (s *Store, export string) {
		disk := t.TempDir()
		testkit.Check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=4m"))
		t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
		s = fillSample(storeIn(t, disk))
		if withBackup {
			got(s.BackUp(t.Context()))
		}
		export = exported(s)
		err := os.WriteFile(filepath.Join(disk, "filler"), make([]byte, 4<<20), 0o600)
		testkit.Equal(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		return s, export
	}
	t.Run("an export works", func(t *testing.T) {
		s, before := onFullDisk(t, false)
		export, err := s.Export(t.Context(), "")
		testkit.Check(t, err)
		testkit.Check(t, export.Close()) // unread
		testkit.Equal(t, "the export", exported(s), before)
	})
	t.Run("a partial forget says how much room it needs", func(t *testing.T) {
		s, before := onFullDisk(t, true)
		wantStatus(t, failure(s.Forget(t.Context(), client.ForgetRequest{RowFilter: client.RowFilter{Text: "walrus"}})), 503, "needs up to", "KiB", "forget --all")
		testkit.Equal(t, "the export", exported(s), before)
	})
	for name, withBackup := range map[string]bool{"with a backup": true, "without one": false} {
		t.Run("forget --all works "+name, func(t *testing.T) {
			s, _ := onFullDisk(t, withBackup)
			report, err := s.Forget(t.Context(), client.ForgetRequest{All: true})
			testkit.Check(t, err)
			testkit.Equal(t, "rows", report.Rows, 15)
			for _, path := range append(s.filesWithPrefix(""), s.path) {
				testkit.Equal(t, path, strings.Contains(testkit.ReadFile(t, path), "Walrus"), false)
			}
			testkit.Check(t, os.Remove(s.paths.InHost("filler")))
			testkit.Equal(t, "the next id", got(s.Remember("gaia", "agent", "new")), 4)
		})
	}
}

func TestForgetDoesNotPassOverBackupsThatItCannotList(t *testing.T) {
	s := fillSample(storeIn(t, t.TempDir()))
	got(s.BackUp(t.Context()))
	var err error
	testkit.WithoutDescriptors(t, func() {
		err = s.forgetInCopies(t.Context(), client.ForgetRequest{All: true}, nil, &client.Forgotten{})
	})
	testkit.ErrorContains(t, err, "too many open files")
}
