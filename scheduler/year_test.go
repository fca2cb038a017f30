package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"gaiad/client"
	"gaiad/internal/testkit"
	"gaiad/scheduler/internal/cron"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

var (
	yearStart = time.Date(2027, 1, 1, 0, 0, 1, 0, time.UTC)
	yearEnd   = yearStart.AddDate(1, 0, 0)
	yearZones = []string{"UTC", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"}
)

// yearCrons say a second time when each expression is due, by the wall clock.
var yearCrons = []struct {
	text  string
	fixed bool
	due   func(wall time.Time) bool
}{
	{"30 2 * * sun", true, func(f time.Time) bool { return f.Format("Mon 15:04") == "Sun 02:30" }},
	{"30 1 * * 6", true, func(f time.Time) bool { return f.Format("Mon 15:04") == "Sun 01:30" }},
	{"0 0 * * *", true, func(f time.Time) bool { return f.Format("15:04") == "00:00" }},
	{"45 23 * * *", true, func(f time.Time) bool { return f.Format("15:04") == "23:45" }},
	{"0 9 last * *", true, func(f time.Time) bool { return f.Format("15:04") == "09:00" && f.AddDate(0, 0, 1).Day() == 1 }},
	{"15 * * * *", false, func(f time.Time) bool { return f.Minute() == 15 }},
	{"*/15 * * * *", false, func(time.Time) bool { return true }},
}

// dueTimes watches a zone's clock for the year, a quarter of an hour at a time.
func dueTimes(zone *time.Location, fixed bool, due func(time.Time) bool) (times []time.Time) {
	const step = 15 * time.Minute
	var highest time.Time
	for t := yearStart.Truncate(step).Add(step); !t.After(yearEnd); t = t.Add(step) {
		_, offset := t.In(zone).Zone()
		wall := t.Add(time.Duration(offset) * time.Second)
		for skipped := highest.Add(step); !highest.IsZero() && skipped.Before(wall); skipped = skipped.Add(step) {
			if due(skipped) {
				times = append(times, t.Add(skipped.Sub(highest)-step))
			}
		}
		if due(wall) && (!fixed || wall.After(highest)) {
			times = append(times, t)
		}
		highest = latest(highest, wall)
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.Compact(times)
}

// simulateYear gives the moments at which a scheduler looks during a year of sleeps, stops and steps of the clock.
func simulateYear(seed uint64, longestStep time.Duration, look func(now time.Time, restarted bool)) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(d time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(d))).Truncate(time.Second)
	}
	for now, restarted := yearStart, true; now.Before(yearEnd); {
		look(now, restarted)
		restarted = false
		switch roll := random.IntN(400); {
		case roll < 2:
			now = now.Add(upTo(72 * time.Hour))
		case roll < 4:
			now = latest(yearStart, now.Add(-upTo(26*time.Hour)))
		case roll < 6:
			now, restarted = now.Add(upTo(48*time.Hour)), true
		default:
			now, restarted = now.Add(upTo(longestStep)), roll < 9
		}
	}
	look(yearEnd, false)
}

// account requires that each due time is, in order, in exactly one record.
func account(t *testing.T, want []time.Time, records []*store.Run) (ran, missed int) {
	t.Helper()
	for _, record := range records {
		missed += record.Missed
		if record.Missed == 0 {
			ran++
			if late := record.StartedAt.Sub(record.Due); late < 0 || late > time.Hour {
				t.Fatalf("the run due %v began %v late", record.Due, late)
			}
		}
		if n := ran + missed; n > len(want) || !want[n-1].Equal(record.Due) {
			t.Fatalf("due time %d is recorded as %v", n, record.Due)
		}
	}
	testkit.Equal(t, "due times run or counted", ran+missed, len(want))
	testkit.Equal(t, "some ran", ran > 0, true)
	return ran, missed
}

func TestAYearByTheRules(t *testing.T) {
	for z, name := range yearZones {
		zone, err := time.LoadLocation(name)
		testkit.Check(t, err)
		for c, rule := range yearCrons {
			t.Run(name+" "+rule.text, func(t *testing.T) {
				expr, err := cron.Parse(rule.text)
				testkit.Check(t, err)
				entry := schedfile.Entry{Expr: expr, CreatedAt: yearStart, MissedSince: yearStart}
				var state store.State
				var clock timer
				var records []*store.Run
				simulateYear(uint64(z*100+c), 40*time.Minute, func(now time.Time, restarted bool) {
					if restarted {
						clock = arm(entry, state, zone, time.Time{}, now, now)
					}
					if clock.due(now) {
						var v decision
						clock, v = clock.advance(now, now.Unix()%20 == 0)
						state, records = applyDecision(entry, state, v), append(records, v.records("", now)...)
					}
					if now.Unix()%3 == 0 { // the file often lags, and the store never hears that it has caught up
						entry.MissedCount, entry.NextRun = entry.MissedCount+unsynced(entry, state).Count, clock.next
					}
				})
				_, missed := account(t, dueTimes(zone, rule.fixed, rule.due), records)
				testkit.Equal(t, "the counter", entry.MissedCount+unsynced(entry, state).Count, missed)
			})
		}
	}
}

func TestAYearOnDisk(t *testing.T) {
	testkit.Slow(t)
	for z, name := range yearZones[1:4] {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			zone, err := time.LoadLocation(name)
			testkit.Check(t, err)
			r, text, weekly := newRig(t), "", yearCrons[:2]
			for _, rule := range weekly {
				text += fmt.Sprintf("[schedules.%[1]q]\ncron = %[1]q\nprompt = 'p'\n", rule.text)
			}
			r.write(text)
			var wall time.Time
			simulateYear(uint64(z), 90*time.Minute, func(now time.Time, restarted bool) {
				wall = now
				if restarted {
					r.stop(now.Unix()%2 == 0)
					r.open()
					r.zone, r.now = zone, func() time.Time { return wall }
				}
				r.poll()
				r.awaitResults()
			})
			allRan := 0
			for _, rule := range weekly {
				var records []*store.Run
				for _, run := range slices.Backward(r.runs(rule.text)) {
					testkit.Equal(t, "it was delivered", run.Delivery == client.DeliveryDone, run.Missed == 0)
					records = append(records, &store.Run{Due: run.Due, StartedAt: run.StartedAt, Missed: run.Missed})
				}
				ran, missed := account(t, dueTimes(zone, rule.fixed, rule.due), records)
				testkit.Equal(t, "the counter in the file", r.sync.contents.Entries[rule.text].MissedCount, missed)
				testkit.Equal(t, "some were missed", missed > 0, true)
				allRan += ran
			}
			testkit.Equal(t, "questions asked", len(r.asked), allRan)
		})
	}
}
