package scheduler

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// rig is a home with real files, whose daemons come and go inside a synctest bubble.
// The bubble's clock starts on Saturday 2000-01-01 at 00:00 UTC.
type rig struct {
	*Scheduler
	t     testing.TB
	paths home.Paths
	log   testkit.Buffer
	stop  func(restart bool)

	installedGAIA string
	usesTZ        bool // and not UTC

	skew       atomic.Int64 // of the wall clock, which a sleep or a step moves and timers do not see
	answerTime atomic.Int64
	draining   atomic.Bool
	deferral   atomic.Value // a client.WaitReason

	askedMu sync.Mutex
	asked   []Task
}

func newRig(t testing.TB) *rig {
	dir := t.TempDir()
	paths, err := home.ResolveFrom(func(name string) string { return map[string]string{"HOME": dir}[name] })
	testkit.Check(t, err)
	testkit.Check(t, paths.MakeHost())
	r := &rig{t: t, paths: paths, stop: func(bool) {}}
	t.Cleanup(func() { r.stop(false) })
	return r
}

// inBubble runs a test with a fake clock.
func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

// open makes a scheduler that does nothing until it is polled.
func (r *rig) open() {
	life, end := context.WithCancel(context.Background())
	s := New(life, Options{
		Paths: r.paths, Events: events.NewJournal(&r.log), Ask: r.answer, Draining: r.draining.Load,
		Deferral: func() client.WaitReason {
			reason, _ := r.deferral.Load().(client.WaitReason)
			return reason
		},
		Agents: func() []string { return []string{"email"} },
	})
	s.sync.gaia.search = func() proc.Process { return proc.Process{} } // a year of real scans would take minutes
	s.gaiaForReport.search = s.sync.gaia.search
	s.sync.gaiaVersion = func() string { return r.installedGAIA }
	now := s.now
	if !r.usesTZ {
		s.zone = time.UTC
	}
	s.now = func() time.Time { return now().Add(time.Duration(r.skew.Load())) }
	r.Scheduler, r.stop = s, func(restart bool) {
		end()
		s.Close(restart)
		r.stop = func(bool) {}
	}
}

func (r *rig) start() {
	r.open()
	go r.Run()
	synctest.Wait()
}

func (r *rig) answer(ctx context.Context, task Task) (Answer, error) {
	r.askedMu.Lock()
	r.asked = append(r.asked, task)
	r.askedMu.Unlock()
	select {
	case <-time.After(time.Duration(r.answerTime.Load())):
		return Answer{Text: "re: " + task.Prompt}, nil
	case <-time.After(task.Limit): // as the slot's hold limit does
		return Answer{Text: "re: "}, context.Canceled
	case <-ctx.Done():
		return Answer{Text: "re: "}, ctx.Err()
	}
}

func (r *rig) wait(d time.Duration) {
	if d > 10*time.Minute {
		testkit.NotUnderWine(r.t, "the scheduler looks at its file each second, and there a look takes milliseconds")
	}
	time.Sleep(d)
	synctest.Wait()
}

// jump moves the wall clock, and lets the scheduler notice.
func (r *rig) jump(d time.Duration) {
	r.skew.Add(int64(d))
	r.wait(time.Second)
}

func (r *rig) path() string { return filepath.Join(r.paths.Root, "schedules.toml") }

func (r *rig) write(text string) { testkit.WriteFile(r.t, r.path(), text) }

func (r *rig) text() string { return testkit.ReadFile(r.t, r.path()) }

func (r *rig) add(request client.ScheduleRequest) client.Schedule {
	r.t.Helper()
	request.Prompt = "hello"
	added, err := r.Add(context.Background(), request)
	testkit.Check(r.t, err)
	return added
}

func (r *rig) get(name string) client.Schedule {
	r.t.Helper()
	schedule, err := r.Get(name)
	testkit.Check(r.t, err)
	return schedule
}

func (r *rig) runs(name string) []client.ScheduleRun {
	r.t.Helper()
	history, err := r.History(name, 1000)
	testkit.Check(r.t, err)
	return history.Runs
}

// want requires a schedule's history, the oldest first, as in "ok@01:00 missed2@03:00 ".
func (r *rig) want(name, want string) {
	r.t.Helper()
	got := ""
	for _, run := range r.runs(name) {
		outcome := string(run.Outcome)
		if run.Missed > 0 {
			outcome += fmt.Sprint(run.Missed)
		}
		got = outcome + "@" + run.Due.Format("15:04") + " " + got
	}
	testkit.Equal(r.t, "the history of "+name, got, want)
}

func (r *rig) must(_ client.Schedule, err error) {
	r.t.Helper()
	testkit.Check(r.t, err)
}

func (r *rig) problems() string {
	r.t.Helper()
	list, err := r.List()
	testkit.Check(r.t, err)
	return strings.Join(list.Problems, "\n")
}

// replace edits the file as a person would.
func (r *rig) replace(old, text string) {
	r.t.Helper()
	testkit.Contains(r.t, r.text(), old)
	r.write(strings.Replace(r.text(), old, text, 1))
}
