package scheduler

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
)

func TestALostStore(t *testing.T) {
	for name, lose := range map[string]func(t *testing.T, path string){
		"damaged": func(t *testing.T, path string) { testkit.WriteFile(t, path, "not a database") },
		"deleted": func(t *testing.T, path string) { testkit.Check(t, os.Remove(path)) },
	} {
		t.Run(name+" while stopped keeps each agent, and names what is lost", func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.start()
				r.add(client.ScheduleRequest{Name: "m", Cron: "* * * * *", Agent: "email"})
				r.add(client.ScheduleRequest{Name: "dentist", At: "+1d"})
				r.stop(false)
				lose(t, r.paths.InHost(storeName))
				r.start()
				r.wait(time.Minute)
				r.want("m", "ok@00:01 ")
				testkit.Equal(t, "the agent", r.asked[0].Agent, "email")
				testkit.Contains(t, r.problems(), storeName, "history", `"dentist"`)
				if name == "damaged" {
					testkit.Equal(t, "the old store", testkit.ReadFile(t, r.paths.InHost(storeName+".damaged")), "not a database")
				}
			})
		})
	}
	t.Run("deleted while running loses nothing", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("there an open file cannot be deleted")
		}
		inBubble(t, func(t *testing.T, r *rig) {
			r.start()
			r.add(client.ScheduleRequest{Name: "before", At: "+1d"})
			testkit.Check(t, os.Remove(r.paths.InHost(storeName)))
			r.add(client.ScheduleRequest{Name: "after", At: "+1d"})
			r.stop(false)
			r.start()
			testkit.Equal(t, "pending", r.Clock().PendingJobs, 2)
		})
	})
}

func TestTheBackupOfFormat1RestoresEveryOption(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.write(everyMinute + "created_at = '1999-12-31T00:00:00+00:00'\n")
		testkit.WriteFile(t, r.paths.InHost("gaiad-schedule-options.json"), `{"format": 1, "schedules": {"dentist": {"once": true},
			"m": {"created": "1999-12-31T00:00:00Z", "agent": "email", "limit_ns": 1000000000, "model": "big", "no_interrupt": true}}}`)
		r.start()
		r.wait(time.Minute)
		testkit.Equal(t, "the task", fmt.Sprint(r.asked[0]), fmt.Sprint(Task{"m", "p", "email", time.Second, "big", nil, true}))
		testkit.Contains(t, r.problems(), "dentist")
		r.stop(true)
		r.start()
		testkit.Equal(t, "problems after a restart", r.problems(), "")
	})
}
