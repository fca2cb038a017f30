package harness

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"gaiad/internal/testkit"
	"gaiad/packaging/service"
)

// NewServiceScratch is a user whose service manager is not the real one: a stand-in systemctl, or Wine's registry.
func NewServiceScratch(t *testing.T) *Scratch {
	t.Helper()
	OnlyOn(t, "launchd takes its agents from the real home", "linux", "windows")
	s := NewScratch(t)
	if runtime.GOOS == "linux" {
		bin := filepath.Join(s.Dir, "bin")
		s.Install(Standin(t, "systemctl"), filepath.Join(bin, "systemctl"))
		s.Setenv("PATH=" + bin)
	} else if !testkit.UnderWine() && os.Getenv("GAIAD_TEST_RUN_KEY") == "" {
		t.Skip("it would write to this account's Run key; set GAIAD_TEST_RUN_KEY=1 to allow that")
	}
	t.Cleanup(func() { s.Run("service", "uninstall") })
	return s
}

func (s *Scratch) ServiceStatus() service.Status {
	s.T.Helper()
	return Parse[service.Status](s.T, s.Run("service", "status", "--json").Stdout)
}
