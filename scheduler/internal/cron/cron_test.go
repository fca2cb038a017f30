package cron

import (
	"cmp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"gaiad/internal/testkit"
)

func times(expr Expr, from time.Time, count int, layout string) string {
	var found []string
	for due := expr.Next(from, from.Location()); !due.IsZero() && len(found) < count; due = expr.Next(due, from.Location()) {
		found = append(found, due.In(from.Location()).Format(layout))
	}
	return cmp.Or(strings.Join(found, " "), "never")
}

func TestParseAgreesWithAPScheduler(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(testkit.ReadFile(t, "testdata/apscheduler.tsv")), "\n")[1:]
	testkit.Equal(t, "the table is whole", len(rows) > 300, true)
	for _, row := range rows {
		text, want, _ := strings.Cut(row, "\t")
		got := "error"
		if expr, err := Parse(text); err == nil {
			got = times(expr, time.Date(2026, 2, 27, 23, 58, 30, 0, time.UTC), 4, "2006-01-02T15:04")
		}
		testkit.Equal(t, text, got, want)
	}
}

func TestNextWhenTheClocksChange(t *testing.T) {
	for _, c := range []struct{ zone, from, cron, want string }{
		{"America/New_York", "2026-03-07 12:00", "30 2 * * *", "08/03:30-04 09/02:30-04 10/02:30-04"},
		{"America/New_York", "2026-03-08 03:10", "30 2 * * *", "08/03:30-04 09/02:30-04 10/02:30-04"},
		{"America/New_York", "2026-03-08 01:00", "30 * * * *", "08/01:30-05 08/03:30-04 08/04:30-04"},
		{"America/New_York", "2026-10-31 12:00", "30 1 * * *", "01/01:30-04 02/01:30-05 03/01:30-05"},
		{"America/New_York", "2026-11-01 00:45", "30 * * * *", "01/01:30-04 01/01:30-05 01/02:30-05"},
		{"America/New_York", "2026-11-01 00:45", "30 0-23 * * *", "01/01:30-04 01/01:30-05 01/02:30-05"},
		{"America/Santiago", "2026-09-05 12:00", "0 0 * * *", "06/01:00-03 07/00:00-03 08/00:00-03"},
		{"Australia/Lord_Howe", "2026-10-03 12:00", "15 2 * * *", "04/02:45+11 05/02:15+11 06/02:15+11"},
		{"Europe/Berlin", "2040-12-30 12:00", "0 9 * * *", "31/09:00+01 01/09:00+01 02/09:00+01"},
	} {
		zone, err := time.LoadLocation(c.zone)
		testkit.Check(t, err)
		from, err := time.ParseInLocation("2006-01-02 15:04", c.from, zone)
		testkit.Check(t, err)
		expr, err := Parse(c.cron)
		testkit.Check(t, err)
		testkit.Equal(t, c.cron+" in "+c.zone+" from "+c.from, times(expr, from, 3, "02/15:04-07"), c.want)
	}
}

func TestFromStandard(t *testing.T) {
	for typed, want := range map[string]string{
		"0 9 * * 1-5": "0 9 * * mon-fri", "0 9 * * 0": "0 9 * * sun", "0 9 * * 7": "0 9 * * sun", "0 9 * * 0-7": "0 9 * * mon-sun",
		"0 9 * * 0-2": "0 9 * * mon,tue,sun", "0 9 * * */2": "0 9 * * tue,thu,sat,sun", "0 9 * * 5-7": "0 9 * * fri-sun",
		" 0  9 * * FRI-SUN": "0 9 * * fri-sun", "0 9 * * sun-sun": "0 9 * * sun", "0 9 * * mon-fri/2": "0 9 * * mon,wed,fri",
		"0 9 last jan-mar *": "0 9 last jan-mar *", "@Daily": "0 0 * * *", "@weekly": "0 0 * * sun", "0 0 29 2 *": "0 0 29 2 *",
	} {
		got, err := FromStandard(typed)
		testkit.Check(t, err)
		testkit.Equal(t, typed, got, want)
	}
	for typed, want := range map[string]string{
		"0 9 30 2 *": "never fires", "0 9 * * 8": "from 0 to 7", "0 9 * * monday": "sun, mon", "0 9 * * fri-mon": "backwards",
		"@reboot": "@daily", "0 9 * jan-jun/2 *": "ignore", "0 9 last-1 * *": "ignore", "0 9 * *": "has 4", "*/60 * * * *": "step",
	} {
		_, err := FromStandard(typed)
		testkit.ErrorContains(t, err, want)
	}
}

func TestWarnings(t *testing.T) {
	testkit.Contains(t, strings.Join(Warnings("0 9 13 * 1-5"), "\n"), "1-5 means tue-sat", "both match")
	testkit.Contains(t, strings.Join(Warnings("0 9 31 4 *"), "\n"), "never fires")
	testkit.Equal(t, "notes on named days", len(Warnings("0 9 * * mon-fri")), 0)
}

func FuzzParse(f *testing.F) {
	zone, err := time.LoadLocation("Australia/Lord_Howe")
	testkit.Check(f, err)
	for _, seed := range []string{"*/5 1-3,7 last jan-mar mon-fri", "0 0 29 2 0", "@daily", "15 2 * * 5-7"} {
		f.Add(seed, uint32(1790000000))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		if stored, err := FromStandard(text); err == nil {
			if again, err := FromStandard(stored); again != stored {
				t.Fatalf("%q is stored as %q, and that as %q (%v)", text, stored, again, err)
			}
		}
		if expr, err := Parse(text); err == nil {
			from := time.Unix(int64(seconds), 0)
			if next := expr.Next(from, zone); next.After(from) == expr.Never() {
				t.Fatalf("%q after %v gives %v", text, from, next)
			}
		}
	})
}
