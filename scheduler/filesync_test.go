package scheduler

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/testkit"
)

const everyMinute = "[schedules.m]\ncron = \"* * * * *\"\nprompt = \"p\"\n"

func TestEditsKeepTheRestAndABadEntryStopsNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const others = "# my schedules\r\n[schedules.bad]\r\ncron = \"0 9 * * 7\" # Sunday?\r\nprompt = \"p\"\r\n\r\n" +
			"[schedules.m]\r\ncron = \"* * * * 0-6\"\r\nprompt = \"p\"\r\ncolour = \"red\"\r\n"
		r.write("\ufeff" + others)
		testkit.Contains(t, Problems(r.paths)[0].Cause, `"bad"`, "from 0 to 6")
		r.start()
		r.add(client.ScheduleRequest{Name: `a/b."c"`, Cron: "@yearly"})
		r.wait(time.Minute)
		r.must(r.Remove(t.Context(), `a/b."c"`))
		r.want("m", "ok@00:01 ")
		testkit.Equal(t, "the rest is kept", strings.HasPrefix(r.text(), others), true)
		testkit.Contains(t, r.get("m").Notes[0], "0-6 means mon-sun")
		testkit.Equal(t, "warnings", strings.Count(r.log.String(), "schedule.invalid"), 1)
		r.must(r.Remove(t.Context(), "bad"))
		testkit.Equal(t, "problems", len(Problems(r.paths)), 0)
	})
}

func TestABrokenFileKeepsItsTimersAndIsLeftAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.write(everyMinute)
		r.start()
		good := r.text()
		r.write(good + "oops")
		r.jump(3 * time.Minute)
		r.want("m", "missed2@00:02 ok@00:03 ")
		testkit.Contains(t, r.Clock().Waiting, "schedules.toml, line 6")
		_, err := r.Add(t.Context(), client.ScheduleRequest{Name: "n", Cron: "@daily", Prompt: "p"})
		testkit.Equal(t, "adding", fault.Status(err), 409)
		testkit.Equal(t, "the file", r.text(), good+"oops")

		r.stop(false)
		r.write(good)
		r.start()
		testkit.Contains(t, r.text(), "missed_count = 2", "last_run")
		r.want("m", "missed2@00:02 ok@00:03 ")
	})
}

func TestHandEditsApplyWithinASecond(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.write(strings.Replace(everyMinute, "* *", "0 9", 1))
		r.start()
		r.wait(3*time.Minute - 1500*time.Millisecond)
		r.write(strings.Replace(r.text(), "0 9", "* *", 1))
		r.wait(time.Minute + time.Second)
		text := r.text()
		r.write("") // as an editor does for a moment
		r.wait(time.Second)
		r.write(text)
		r.wait(time.Second)
		r.want("m", "ok@00:03 ok@00:04 ")
	})
}

func TestTheFiringLockIsSharedWithGAIA(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.write(everyMinute + "missed_since = \"2000-01-01T00:00:00\"\n")
		path := strings.Replace(r.path(), ".toml", ".lock", 1)
		gaia, err := filelock.Try(path)
		testkit.Check(t, err)
		r.start()
		r.wait(2*time.Minute + time.Second)
		testkit.Contains(t, r.Clock().Waiting, "gaia schedule daemon")
		r.write(r.text() + "last_run = \"2000-01-01T00:01:20.5+00:00\"\n")
		gaia.Release()
		r.wait(time.Minute)
		r.want("m", "missed1@00:02 ok@00:03 ")
		testkit.Equal(t, "waiting", r.Clock().Waiting, "")
		_, err = filelock.Try(path)
		testkit.ErrorContains(t, err, filelock.ErrHeld.Error())

		r.must(r.Pause(t.Context(), "m"))
		gaia, err = filelock.Try(path)
		testkit.Check(t, err)
		gaia.Release()
		if pid := testkit.ReadFile(t, path); pid != "" { // Windows cannot write it
			testkit.Equal(t, "the pid", pid, strconv.Itoa(os.Getpid()))
		}
	})
}

func TestTheEditLockDelaysWritesButNoRun(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.write(everyMinute)
		gaia, err := filelock.Try(r.path() + ".lock")
		testkit.Check(t, err)
		r.start()
		_, err = r.Pause(t.Context(), "m")
		testkit.Equal(t, "pausing", fault.Status(err), 503)
		r.wait(time.Minute)
		r.want("m", "ok@00:01 ")
		testkit.Equal(t, "the file", r.text(), everyMinute)
		gaia.Release()
		r.wait(2 * time.Second)
		testkit.Contains(t, r.text(), "last_run", "missed_since")
	})
}

func TestALargeFileIsWrittenOnceAMinuteAndAtAStop(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var text strings.Builder
		for i := range largeFile + 1 {
			fmt.Fprintf(&text, "[schedules.s%d]\ncron = '0 9 * * *'\nprompt = 'p'\n", i)
		}
		r.write(text.String())
		r.start()
		for noted, flush := range []func(){func() { r.wait(largePause) }, func() { r.stop(false) }} {
			_, err := r.RunNow(t.Context(), "s"+strconv.Itoa(noted))
			testkit.Check(t, err)
			testkit.Equal(t, "runs in the file at once", strings.Count(r.text(), "last_run"), noted)
			flush()
			testkit.Equal(t, "runs in the file later", strings.Count(r.text(), "last_run"), noted+1)
		}
	})
}

func TestTheAgentSurvivesGAIAsRewriteButNotItsRemoval(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.wait(250 * time.Millisecond)
		r.add(client.ScheduleRequest{Name: "m", Cron: "@daily", Agent: "email", Model: "big", NoInterrupt: true})
		testkit.Equal(t, "the file names the agent", strings.Contains(r.text(), "email"), false)
		r.write(everyMinute + "created_at = \"2000-01-01T00:00:00.250000+00:00\"\n")
		testkit.Equal(t, "the agent", r.get("m").Agent, "email")
		testkit.Equal(t, "the other options", fmt.Sprint(r.get("m").Model, r.get("m").NoInterrupt), "bigtrue")
		r.write(everyMinute + "created_at = \"2000-01-01T00:00:01+00:00\"\n")
		testkit.Equal(t, "the agent of a new entry", r.get("m").Agent, "")
	})
}

func TestEntriesThatOnlyGAIAWrites(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.write("[schedules.once]\nat = \"2000-01-01T00:01:00+00:00\"\nstate = \"pending\"\nprompt = \"p\"\n" +
			"[schedules.skill]\ncron = \"1 * * * *\"\nskill = \"s\"\n" +
			everyMinute + "missed_since = \"1990-01-01T00:00:00+00:00\"\nmissed_count = 5\n")
		r.start()
		r.wait(time.Minute)
		r.want("once", "ok@00:01 ")
		r.want("skill", "failed@00:01 ")
		testkit.Contains(t, r.text(), "state = 'completed'",
			"missed_count = 100005", "missed_at_least = true", "last_missed = '2000-01-01T00:00:00+00:00'")
	})
}
