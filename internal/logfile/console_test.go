package logfile

import (
	"fmt"
	"io"
	"testing"
	"testing/synctest"

	"gaiad/internal/testkit"
)

func TestABlockedConsoleCostsOnlyLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		screen, out := io.Pipe()
		console := NewConsole(out)
		for i := range 1 + consoleBacklog + 5 {
			fmt.Fprintln(console, "line", i)
			synctest.Wait()
		}
		go func() {
			console.Close()
			_ = out.Close()
		}()
		shown, err := io.ReadAll(screen)
		testkit.Check(t, err)
		testkit.Contains(t, string(shown), "line 0\n", fmt.Sprintf("line %d\n5 lines were left out", consoleBacklog))
	})
}
