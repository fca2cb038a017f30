package scheduler

import (
	"runtime"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
)

func TestTheTZVariable(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows takes no notice of TZ")
	}
	t.Run("is understood as a POSIX rule", func(t *testing.T) {
		for tz, want := range map[string]string{"JST-9": "2000-07-01 00:00:00", "CET-1CEST,M3.5.0,M10.5.0/3": "2000-07-01 07:00:00"} {
			t.Setenv("TZ", tz)
			inBubble(t, func(t *testing.T, r *rig) {
				r.usesTZ = true
				r.start()
				added := r.add(client.ScheduleRequest{Name: "m", Cron: "0 9 1 7 *"})
				testkit.Equal(t, tz, added.NextRuns[0].Format(time.DateTime), want)
			})
		}
	})
	t.Run("is refused if it names no zone", func(t *testing.T) {
		t.Setenv("TZ", "Asia/Tokio")
		inBubble(t, func(t *testing.T, r *rig) {
			r.usesTZ = true
			r.write(everyMinute)
			r.start()
			r.wait(time.Minute)
			r.want("m", "")
			testkit.Contains(t, r.Clock().Waiting, "Asia/Tokio", "gaiad restart")
			_, err := r.Add(t.Context(), client.ScheduleRequest{Name: "n", Cron: "@daily", Prompt: "p"})
			testkit.ErrorContains(t, err, "Asia/Tokio", "gaiad restart")
		})
	})
}
