package lemonade

import (
	"os"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func TestGAIAsCommandFindsNoRecordBetweenItsLeaseAndItsEnsure(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	installGAIA(s, "0.25.1", harness.MirrorVersion, workingMirror(s))
	s.InstallLemonade(harness.MirrorVersion)
	began := time.Now()
	s.Start()
	s.TakeLease("cli", os.Getpid())
	testkit.Eventually(t, "Lemonade starts all the same", func() bool { return testkit.Exists(lemonade.StatePath(s.Paths)) })
	testkit.Equal(t, "the command had time to ask for it", time.Since(began) >= 3*time.Second, true)
}
