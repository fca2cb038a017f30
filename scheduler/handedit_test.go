package scheduler

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/testkit"
)

func TestAMistakeInTheFileIsNamed(t *testing.T) {
	const body = "cron = '* * * * *'\nprompt = 'p'\n"
	for name, c := range map[string]struct{ text, want string }{
		"a singular header":    {"[schedule.tea]\n" + body, "did you mean [schedules.tea]?"},
		"a capital":            {"[Schedules.tea]\n" + body, "did you mean [schedules.tea]?"},
		"no prefix":            {"[tea]\n" + body, "did you mean [schedules.tea]?"},
		"an array of tables":   {"[[schedule]]\n" + body, "[schedules.NAME]"},
		"no header":            {body, "[schedules.NAME]"},
		"enable":               {everyMinute + "enable = false\n", `did you mean "enabled"?`},
		"paused":               {everyMinute + "paused = true\n", "did you mean enabled = false?"},
		"swapped letters":      {"[schedules.m]\ncorn = '* * * * *'\nprompt = 'p'\n", `did you mean "cron"?`},
		"a dot in a name":      {"[schedules.a.b]\n" + body, `did you mean [schedules."a.b"]?`},
		"an agent":             {everyMinute + "agent = 'email'\n", "--agent"},
		"a time zone":          {everyMinute + "timezone = 'Asia/Tokyo'\n", "the daemon's time zone"},
		"a misplaced chat":     {everyMinute + "to = '42'\n", "sink_args"},
		"a sink's argument":    {everyMinute + "sink_args = {titel = 'x'}\n", `did you mean "title"?`},
		"a path's backslashes": {everyMinute + `sink = "file:C:\temp\notes.txt"` + "\n", "single quotes"},
		"an unknown state":     {"[schedules.m]\nat = '2001-01-01'\nprompt = 'p'\nstate = 'Pending'\n", `"pending"`},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.write(c.text)
				r.start()
				testkit.Contains(t, r.problems(), c.want)
				testkit.Contains(t, fmt.Sprint(Problems(r.paths)), c.want)
				testkit.Contains(t, r.log.String(), "schedule.invalid")
				r.wait(2 * time.Minute)
				testkit.Equal(t, "runs", len(r.runs("")), 0)
			})
		})
	}
	t.Run("an unknown sink", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.write(everyMinute + "sink = 'NOTIFICATION'\n")
			r.start()
			testkit.Contains(t, fmt.Sprint(r.get("m").Notes), `no sink "NOTIFICATION"`)
		})
	})
	t.Run("but a key like none of ours is only noted", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.write("version = 2\n" + everyMinute + "colour = 'red'\nsession_ref = 'x'\n")
			r.start()
			testkit.Equal(t, "problems", r.problems(), "")
			testkit.Equal(t, "notes", fmt.Sprint(r.get("m").Notes), `[the key "colour" is ignored]`)
		})
	})
}

func TestAnAgentsSchedule(t *testing.T) {
	agentOfLastRun := func(r *rig) string {
		r.askedMu.Lock()
		r.asked = nil
		r.askedMu.Unlock()
		r.wait(time.Minute)
		agents := map[string]string{}
		for _, task := range r.asked {
			agents[task.Schedule] = task.Agent + " " + task.Limit.String()
		}
		return fmt.Sprint(agents)
	}
	for name, c := range map[string]struct {
		edit func(*rig)
		want string
	}{
		"is kept when renamed": {func(r *rig) { r.replace(".m]", ".n]") }, "map[n:email 9s]"},
		"is kept when renamed while stopped": {func(r *rig) {
			r.stop(false)
			r.replace(".m]", ".n]")
			r.start()
		}, "map[n:email 9s]"},
		"is kept when copied":                    {func(r *rig) { r.replace("[schedules.m]", strings.Replace(r.text(), ".m]", ".n]", 1)+"[schedules.m]") }, "map[m:email 9s n:email 9s]"},
		"is kept when its created_at is deleted": {func(r *rig) { r.replace("created_at", "# created_at") }, "map[m:email 9s]"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.start()
				r.add(client.ScheduleRequest{Name: "m", Cron: "* * * * *", Agent: "email", TimeoutSeconds: 9})
				r.wait(time.Minute + time.Second)
				c.edit(r)
				list, err := r.List()
				testkit.Check(t, err)
				testkit.Equal(t, "the agent that is listed at once", list.Schedules[0].Agent, "email")
				testkit.Equal(t, "the next run", agentOfLastRun(r), c.want)
				r.stop(true)
				r.start()
				testkit.Equal(t, "a run after a restart", agentOfLastRun(r), c.want)
			})
		})
	}
	t.Run("is named when its entry can no longer be told", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.start()
			r.add(client.ScheduleRequest{Name: "tea", Cron: "@daily", Agent: "email"})
			r.write(everyMinute)
			r.wait(time.Second)
			testkit.Contains(t, r.log.String(), "schedule.unmatched", "--agent email")
		})
	})
}

func TestAOneTimeEntry(t *testing.T) {
	t.Run("with no offset is in local time", func(t *testing.T) {
		for _, at := range []string{`"2000-01-02T09:00:00"`, `2000-01-02T09:00:00`, `"2000-01-02T00:00:00Z"`} {
			inBubble(t, func(t *testing.T, r *rig) {
				r.write("[schedules.once]\nprompt = 'p'\nat = " + at)
				r.open()
				r.zone = time.FixedZone("JST", 9*3600)
				go r.Run()
				testkit.Equal(t, at, r.get("once").At.Format(time.DateTime), "2000-01-02 00:00:00")
			})
		}
	})
	t.Run("runs again when it is given a new time", func(t *testing.T) {
		inBubble(t, func(_ *testing.T, r *rig) {
			r.write("[schedules.once]\nprompt = 'p'\nat = '2000-01-01T00:01:00Z'\n")
			r.start()
			r.wait(time.Minute)
			r.write("[schedules.once]\nprompt = 'p'\nat = '2000-01-01T00:02:00Z'\n")
			r.wait(time.Minute)
			r.want("once", "ok@00:01 ok@00:02 ")
		})
	})
	t.Run("is not left as running by a stop", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.answerTime.Store(int64(time.Minute))
			r.write("[schedules.once]\nprompt = 'p'\nat = '2000-01-01T00:00:05Z'\n")
			r.start()
			r.wait(6 * time.Second)
			testkit.Contains(t, r.text(), "state = 'running'")
			r.stop(false)
			testkit.Contains(t, r.text(), "state = 'pending'")
			r.start()
			r.wait(2 * time.Minute)
			r.want("once", "interrupted@00:00 ok@00:00 ")
			testkit.Contains(t, r.text(), "state = 'completed'")
		})
	})
}

func TestOneTimeSchedulesThatAreQueuedAtAStopRunAfterTheStart(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.answerTime.Store(int64(time.Minute))
		r.start()
		const names = "abcdef" // more than run at a time
		for _, name := range names {
			r.add(client.ScheduleRequest{Name: string(name), At: "+5s", Agent: "email"})
		}
		r.wait(6 * time.Second)
		r.stop(false)
		r.start()
		r.wait(3 * time.Minute)
		r.stop(false)
		r.start()
		r.wait(3 * time.Minute)
		for _, name := range names {
			r.want(string(name), "interrupted@00:00 ok@00:00 ")
			testkit.Equal(t, "its state", r.get(string(name)).State, client.ScheduleDone)
		}
	})
}

func TestAOneTimeScheduleWhoseAgentHasActedIsNotRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.open()
		r.options.Ask = func(ctx context.Context, _ Task) (Answer, error) {
			<-ctx.Done()
			return Answer{Acted: true}, ctx.Err()
		}
		go r.Run()
		r.add(client.ScheduleRequest{Name: "mail", At: "+5s", Agent: "email"})
		r.wait(6 * time.Second)
		r.stop(false)
		r.start()
		r.wait(time.Minute)
		r.want("mail", "interrupted@00:00 ")
		testkit.Equal(t, "its failures", r.get("mail").FailedRuns, 1)
	})
}

func TestAOneTimeScheduleIsCutOffThreeTimesAtMost(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.answerTime.Store(int64(time.Minute))
		r.start()
		r.add(client.ScheduleRequest{Name: "once", At: "+1s"})
		for range maxCuts + 2 {
			r.wait(2 * time.Second)
			r.stop(false)
			r.start()
		}
		r.want("once", strings.Repeat("interrupted@00:00 ", maxCuts))
		testkit.Equal(t, "its failures", r.get("once").FailedRuns, 1)
	})
}
