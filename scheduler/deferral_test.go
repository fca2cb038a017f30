package scheduler

import (
	"fmt"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
)

func TestWhatFallsDueInAPauseRunsAfterIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(client.ScheduleRequest{Name: "hourly", Cron: "0 * * * *"})
		r.add(client.ScheduleRequest{Name: "daily", Cron: "30 0 * * *"})
		r.add(client.ScheduleRequest{Name: "once", At: "2000-01-01T00:45:00Z"})
		r.deferral.Store(client.WaitPause)
		for range 12 {
			r.jump(15 * time.Minute)
		}
		results, _ := r.Results(0)
		testkit.Equal(t, "shown as waiting", results[0].Deferred && results[1].Deferred && results[2].Deferred, true)
		r.stop(false)
		r.jump(2 * time.Hour)
		r.start()
		r.wait(time.Minute)
		testkit.Equal(t, "runs in the pause", len(r.asked), 0)

		r.deferral.Store(client.WaitReason(""))
		r.wait(2 * time.Second)
		r.want("hourly", "ok@05:00 ")
		r.want("daily", "ok@00:30 ")
		r.want("once", "ok@00:45 ")
		r.jump(2 * time.Hour)
		r.want("hourly", "ok@05:00 missed1@06:00 ok@07:00 ")
	})
}

func TestALowBatteryDefersNoOneTimeSchedule(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.deferral.Store(client.WaitBattery)
		r.start()
		r.add(client.ScheduleRequest{Name: "daily", Cron: "1 0 * * *"})
		r.add(client.ScheduleRequest{Name: "once", At: "2000-01-01T00:01:00Z"})
		r.wait(61 * time.Second)
		r.want("once", "ok@00:01 ")
		r.want("daily", "")
		_, err := r.RunNow(t.Context(), "daily")
		testkit.Check(t, err)
		testkit.Equal(t, "runs, with the one by hand", len(r.asked), 2)
	})
}

func TestAPauseHoldsRunsThatWaitForAPlace(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.answerTime.Store(int64(10 * time.Second))
		r.start()
		for i := range maxConcurrentRuns + 1 {
			r.add(client.ScheduleRequest{Name: fmt.Sprint("s", i), Cron: "1 0 * * *", TimeoutSeconds: 60})
		}
		r.wait(62 * time.Second)
		r.deferral.Store(client.WaitPause)
		r.wait(5 * time.Minute)
		testkit.Equal(t, "runs begun", len(r.asked), maxConcurrentRuns)
		r.deferral.Store(client.WaitReason(""))
		r.wait(12 * time.Second)
		for i := range maxConcurrentRuns + 1 {
			r.want(fmt.Sprint("s", i), "ok@00:01 ")
		}
	})
}
