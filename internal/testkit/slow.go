package testkit

import "testing"

// Slow leaves a test out of make test, which passes -short, because it takes seconds of real time or of the processor.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds; make test-all runs it")
	}
}
