package testkit

import (
	"os"
	"runtime"
	"testing"
)

// UnderWine reports whether this is a Windows test that `make test-windows` runs.
func UnderWine() bool { return runtime.GOOS == "windows" && os.Getenv("WINEPREFIX") != "" }

// NotUnderWine skips a test that Wine cannot run, although Windows should.
func NotUnderWine(t testing.TB, why string) {
	t.Helper()
	if UnderWine() {
		t.Skip("not under Wine: " + why)
	}
}
