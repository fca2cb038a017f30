package scheduler

import (
	"strings"
	"testing"
	"time"

	"gaiad/internal/testkit"
)

func TestFailureCounters(t *testing.T) {
	const failing = "[schedules.m]\ncron = \"* * * * *\"\nskill = \"s\"\n"
	fix := func(r *rig) { r.write(strings.Replace(r.text(), "skill =", "prompt =", 1)) }
	hasKeys := func(r *rig) bool {
		return strings.Contains(r.text(), "fail") || strings.Contains(r.text(), "last_error")
	}

	t.Run("are in the file for GAIA 0.26, until a success", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.installedGAIA = "0.26.0"
			r.write(failing)
			r.start()
			r.wait(2 * time.Minute)
			testkit.Contains(t, r.text(), "failed_runs = 2", "last_failed = '2000-01-01T00:02:00+00:00'", "last_error = 'a skill cannot")
			fix(r)
			r.wait(time.Minute)
			testkit.Equal(t, "keys are left", hasKeys(r), false)
			testkit.Equal(t, "the bridge's tick.json", testkit.Exists(r.paths.Root+"/automations"), false)
		})
	})
	t.Run("are only in the store for an older GAIA, or none", func(t *testing.T) {
		for _, installed := range []string{"0.23.0", "0.25.4", ""} {
			inBubble(t, func(t *testing.T, r *rig) {
				r.installedGAIA = installed
				r.write(failing)
				r.start()
				r.wait(2 * time.Minute)
				testkit.Equal(t, "keys are written for "+installed, hasKeys(r), false)
				testkit.Equal(t, "failed runs", r.get("m").FailedRuns, 2)
			})
		}
	})
	t.Run("follow the runs that GAIA has made", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.installedGAIA = "0.27.0"
			r.write(failing + "failed_runs = 5\nlast_failed = '1999-12-31T23:59:00+00:00'\nlast_error = 'no model'\n")
			r.start()
			testkit.Equal(t, "GAIA's error", r.get("m").LastError, "no model")
			r.wait(time.Minute)
			testkit.Contains(t, r.text(), "failed_runs = 6")
			r.stop(false)
			r.wait(10 * time.Second)
			r.write(failing + "last_run = '2000-01-01T00:01:05+00:00'\n")
			r.start()
			testkit.Equal(t, "failed runs after its success", r.get("m").FailedRuns, 0)
			testkit.Equal(t, "keys came back", hasKeys(r), false)
		})
	})
}
