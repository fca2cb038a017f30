package cron

import "time"

// Never reports whether the expression names only dates that do not exist, such as 30 February.
// Every date that does exist falls on each weekday in some year.
func (e Expr) Never() bool {
	const leapYear = 2000
	for m := time.January; m <= time.December; m++ {
		if e.months.has(int(m)) && e.days&span(lastDay, daysIn(leapYear, m), 1) != 0 {
			return false
		}
	}
	return true
}

// Next returns the first due time after t, by the clocks of zone, or the zero time if there is none.
// A time that the clocks skip is read with the offset from before. In an hour that they repeat,
// a fixed time is due only the first time round.
func (e Expr) Next(t time.Time, zone *time.Location) time.Time {
	if e.Never() {
		return time.Time{}
	}
	for from := t.Truncate(time.Second).Add(time.Second).In(zone); ; {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(time.Hour) // Go ends the last period of a leap year a day early
		}
		if due := e.firstSince(from, start); end.IsZero() || due.Before(end) {
			return due.UTC()
		}
		from = end
	}
}

// firstSince finds the first due time at or after from, as if the clocks never changed after start.
func (e Expr) firstSince(from, start time.Time) time.Time {
	offset := offsetAt(from)
	before := offsetAt(start.Add(-time.Second))
	settled := start.Add((offset - before).Abs())
	if start.IsZero() || !from.Before(settled) {
		return e.firstAt(from, offset)
	}
	if before > offset && e.fixedTime {
		return e.firstAt(settled, offset)
	}
	due := e.firstAt(from, offset)
	if skipped := e.firstAt(from, before); before < offset && skipped.Before(settled) && skipped.Before(due) {
		return skipped
	}
	return due
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// firstAt finds the first due time at or after from, on a clock with a fixed offset.
func (e Expr) firstAt(from time.Time, offset time.Duration) time.Time {
	for wall := from.UTC().Add(offset + time.Minute - time.Second).Truncate(time.Minute); ; {
		year, m, d := wall.Date()
		switch {
		case !e.months.has(int(m)):
			wall = time.Date(year, m+1, 1, 0, 0, 0, 0, time.UTC)
		case !e.weekdays.has((int(wall.Weekday()) + 6) % 7), !e.days.has(d) && (!e.days.has(lastDay) || d != daysIn(year, m)):
			wall = time.Date(year, m, d+1, 0, 0, 0, 0, time.UTC)
		case !e.hours.has(wall.Hour()):
			wall = wall.Truncate(time.Hour).Add(time.Hour)
		case !e.minutes.has(wall.Minute()):
			wall = wall.Add(time.Minute)
		default:
			return wall.Add(-offset)
		}
	}
}

func daysIn(year int, m time.Month) int { return time.Date(year, m+1, 0, 0, 0, 0, 0, time.UTC).Day() }
