package scheduler

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

var hourly = client.ScheduleRequest{Name: "h", Cron: "@hourly"}

func TestAHomeWithNoSchedulesGetsNoFiles(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		testkit.Equal(t, "schedules", len(Problems(r.paths)), 0)
		r.start()
		r.wait(time.Minute)
		testkit.Equal(t, "the last poll", *r.Clock().LastPollAt, float64(time.Now().Unix()))
		r.stop(true)
		inRoot, _ := os.ReadDir(r.paths.Root)
		inHost, _ := os.ReadDir(r.paths.Host)
		testkit.Equal(t, "files besides the host folder", len(inRoot)+len(inHost)-1, 0)
	})
}

func TestARunIsOnTimeAndIsNotedForGAIA(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(hourly)
		r.wait(time.Hour - time.Millisecond)
		r.want("h", "")
		r.wait(time.Millisecond)
		r.want("h", "ok@01:00 ")
		testkit.Contains(t, r.text(), "last_run = '2000-01-01T01:00:00+00:00'", "next_run = '2000-01-01T02:00:00+00:00'")
		testkit.Contains(t, r.log.String(), "schedule.ran")
		testkit.Equal(t, "upcoming", r.Upcoming()[0], client.DueSchedule{Name: "h", Due: time.Now().UTC().Add(time.Hour)})
		testkit.Equal(t, "pending", r.Clock().PendingJobs, 1)
	})
}

func TestAfterASleepOnlyTheLatestRunsAndOnlyWithinTheHour(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(hourly)
		r.add(client.ScheduleRequest{Name: "in time", Cron: "30 2 * * *"})
		r.add(client.ScheduleRequest{Name: "late", Cron: "29 2 * * *"})
		r.jump(3*time.Hour + 30*time.Minute - time.Second)
		r.want("h", "missed2@02:00 ok@03:00 ")
		r.want("in time", "ok@02:30 ")
		r.want("late", "missed1@02:29 ")
		testkit.Contains(t, r.text(), "missed_count = 2", "last_missed = '2000-01-01T02:29:00+00:00'")
	})
}

func TestDowntimeIsCountedOnceButARestartLosesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(hourly)
		r.stop(false)
		r.wait(2*time.Hour + time.Second)
		for range 2 {
			r.start()
			r.want("h", "missed2@02:00 ")
			testkit.Equal(t, "missed", r.get("h").MissedCount, 2)
			r.stop(false)
		}
		r.wait(59 * time.Minute)
		r.start()
		r.draining.Store(true)
		r.wait(2 * time.Minute)
		r.stop(true)
		r.draining.Store(false)
		r.wait(time.Second)
		for range 2 {
			r.start()
			r.want("h", "missed2@02:00 ok@03:00 ")
			r.stop(true)
		}
	})
}

func TestAClockSetBackRepeatsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(hourly)
		r.jump(2 * time.Hour)
		r.jump(-61 * time.Minute)
		r.wait(2 * time.Minute)
		r.stop(false)
		r.start()
		testkit.Contains(t, r.Clock().Waiting, "set back")
		testkit.Contains(t, r.get("h").Notes[0], "resume")
		r.wait(2 * time.Hour)
		r.want("h", "missed1@01:00 ok@02:00 ok@03:00 ")
		testkit.Equal(t, "waiting", r.Clock().Waiting, "")

		r.jump(1000 * 24 * time.Hour)
		r.jump(-1000 * 24 * time.Hour)
		r.must(r.Resume(t.Context(), "h"))
		testkit.Equal(t, "next", r.get("h").NextRuns[0].Format(time.DateTime), "2000-01-01 04:00:00")
		r.wait(time.Hour)
		testkit.Contains(t, r.text(), "last_run = '2000-01-01T04:00:00+00:00'")
	})
}

func TestRunsNeverOverlapAndHaveALimit(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.answerTime.Store(int64(time.Hour))
		r.start()
		r.add(client.ScheduleRequest{Name: "slow", Cron: "1,20 0 * * *"})
		r.wait(31*time.Minute - time.Second)
		r.want("slow", "running@00:01 missed1@00:20 ")
		_, err := r.RunNow(t.Context(), "slow")
		testkit.Equal(t, "a second run", fault.Status(err), 409)
		r.wait(time.Second)
		r.want("slow", "failed@00:01 missed1@00:20 ")
		testkit.Contains(t, r.get("slow").LastError, "limit of 30m")
		testkit.Equal(t, "failed", r.Clock().FailedJobs, 1)
		testkit.Equal(t, "last_run is set", strings.Contains(r.text(), "last_run"), false)
	})
}

func TestARunThatIsCutOffIsRecordedAndNotRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.answerTime.Store(int64(time.Minute))
		r.start()
		r.add(client.ScheduleRequest{Name: "m", Cron: "1 * * * *"})
		r.wait(time.Minute + time.Second)
		r.stop(true)
		r.start()
		r.want("m", "interrupted@00:01 ")
		testkit.Equal(t, "the partial answer", r.runs("m")[0].Output, "re: ")
		testkit.Equal(t, "failed runs", r.get("m").FailedRuns+r.Clock().FailedJobs, 0)
		testkit.Equal(t, "it is logged as a failure", strings.Contains(r.log.String(), "schedule.failed"), false)

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		run, err := r.RunNow(ctx, "m")
		testkit.Check(t, err)
		testkit.Contains(t, string(run.Outcome)+run.Error, "interrupted", "cancelled")
	})
}

func TestPausedTimeIsNotMissed(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(hourly)
		r.must(r.Pause(t.Context(), "h"))
		r.stop(false)
		r.wait(2 * time.Hour)
		r.start()
		r.must(r.Resume(t.Context(), "h"))
		testkit.Contains(t, r.text(), "resumed_at = '2000-01-01T02:00:00+00:00'")

		r.write(strings.Replace(r.text(), "enabled = true", "enabled = false", 1))
		r.wait(time.Second)
		r.jump(150 * time.Minute)
		r.write(strings.Replace(r.text(), "enabled = false", "enabled = true", 1))
		r.wait(30 * time.Minute)
		r.want("h", "ok@05:00 ")
	})
}

func TestAOneTimeScheduleRunsOnceHoweverLate(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.add(client.ScheduleRequest{Name: "once", At: "+1d2h3m", Agent: "email", TimeoutSeconds: 90, Model: "big", NoInterrupt: true})
		testkit.Equal(t, "GAIA's file exists", testkit.Exists(r.path()), false)
		r.must(r.Pause(t.Context(), "once"))
		r.jump(100 * time.Hour)
		r.want("once", "")
		r.must(r.Resume(t.Context(), "once"))
		r.wait(time.Second)
		r.stop(false)
		r.start()
		r.want("once", "ok@02:03 ")
		testkit.Equal(t, "the task", fmt.Sprint(r.asked[0]),
			fmt.Sprint(Task{"once", "hello", "email", 90 * time.Second, "big", nil, true}))
		testkit.Equal(t, "the state", r.get("once").State, client.ScheduleDone)
		testkit.Equal(t, "pending", r.Clock().PendingJobs, 0)
		r.stop(false)
		r.wait(keepFinished + time.Hour)
		r.start()
		_, err := r.Get("once")
		testkit.Equal(t, "a month later", fault.Status(err), 404)
	})
}

func TestAFailedDeliveryIsRetriedAcrossRestartsAndThenGivenUp(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		for _, name := range []string{"fixed", "broken"} {
			r.add(client.ScheduleRequest{Name: name, At: "+1m", Sink: "file:~/" + name + "/out.txt"})
			testkit.WriteFile(t, filepath.Join(r.paths.User, name), "in the way")
		}
		r.wait(2 * time.Minute)
		testkit.Contains(t, r.get("fixed").Notes[0], "waiting to be delivered")
		r.stop(false)
		testkit.Check(t, os.Remove(filepath.Join(r.paths.User, "fixed")))
		r.start()
		for range retryPauses {
			r.jump(24 * time.Hour)
		}
		testkit.Equal(t, "the file", testkit.ReadFile(t, filepath.Join(r.paths.User, "fixed", "out.txt")), "re: hello\n")
		lost := r.runs("broken")[0]
		testkit.Contains(t, string(lost.Delivery)+lost.DeliveryError+lost.Output, "abandoned", "8 attempts", "re: hello")
		testkit.Equal(t, "questions asked", len(r.asked), 2)
	})
}

func TestAddRefusesAndStoresNothing(t *testing.T) {
	t.Setenv("GAIA_TELEGRAM_TOKEN", "")
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		type request = client.ScheduleRequest
		for want, spoil := range map[string]func(*request){
			"needs a name":      func(q *request) { q.Name = " " },
			"needs a prompt":    func(q *request) { q.Prompt = strings.Repeat("x", maxPrompt+1) },
			"skill":             func(q *request) { q.Skill = "s" },
			"either cron":       func(q *request) { q.At = "+1h" },
			"never fires":       func(q *request) { q.Cron = "0 0 31 4 *" },
			"not in the future": func(q *request) { q.Cron, q.At = "", "1999-12-31 23:59" },
			"100 years":         func(q *request) { q.Cron, q.At = "", "+999999999999d" },
			"cannot read":       func(q *request) { q.Cron, q.At = "", "tomorrow" },
			"choose from email": func(q *request) { q.Agent = "nobody" },
			"timeout":           func(q *request) { q.TimeoutSeconds = -1 },
			"no sink":           func(q *request) { q.Sink = "fax" },
			"needs a path":      func(q *request) { q.Sink = "file" },
			"is a folder":       func(q *request) { q.Sink = "file:~" },
			"--to":              func(q *request) { q.Sink = "telegram" },
			"no Telegram token": func(q *request) { q.Sink, q.SinkArgs = "telegram", map[string]string{"to": "1"} },
		} {
			q := request{Name: "n", Cron: "@daily", Prompt: "p"}
			spoil(&q)
			_, err := r.Add(t.Context(), q)
			testkit.ErrorContains(t, err, want)
			testkit.Equal(t, want, fault.Status(err), 422)
		}
		testkit.Equal(t, "a file was made", testkit.Exists(r.path()) || testkit.Exists(r.paths.InHost(storeName)), false)
	})
}

func FuzzParseAt(f *testing.F) {
	for _, seed := range []string{"+1d12h", "2027-03-01T09:00", "2027-03-01 09:00:00.5+05:30", "+"} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := parseAt(text, now, time.UTC); err == nil && (!at.After(now) || at.Year() > 2126) {
			t.Fatalf("%q gives %v", text, at)
		}
	})
}

func TestReading(t *testing.T) {
	readAll := func(r *rig) {
		_, err := r.List()
		testkit.Check(r.t, err)
		r.get("m")
		r.runs("m")
		r.Clock()
	}
	t.Run("fires nothing and writes nothing", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.write(everyMinute)
			r.start()
			edited := r.text() + strings.Replace(everyMinute, ".m", ".new", 1)
			r.write(edited)
			r.skew.Add(int64(time.Minute))
			readAll(r)
			testkit.Equal(t, "an entry that the loop has not loaded", r.get("new").State, client.ScheduleEnabled)
			r.wait(0)
			r.want("m", "")
			testkit.Equal(t, "the file", r.text(), edited)
		})
	})
	t.Run("does not wait for a write", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.write(everyMinute)
			r.start()
			testkit.Check(t, r.inLoop(t.Context(), func() error {
				readAll(r) // would deadlock
				return nil
			}))
		})
	})
}
