// Package cron reads the dialect of GAIA's schedules, which is APScheduler's: weekday 0 is Monday,
// and both day fields must match. The Go libraries all speak standard cron.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gaiad/internal/fault"
)

const maxLength = 1024

// Expr is a parsed expression.
type Expr struct {
	minutes, hours, days, months, weekdays set

	fixedTime bool // it names its times of day, and so skips the repeat of an hour
}

// set has a bit for each value of a field.
type set uint64

func (s set) has(value int) bool { return s&(1<<value) != 0 }

func span(first, last, step int) (values set) {
	for value := first; value <= last; value += step {
		values |= 1 << value
	}
	return values
}

// lastDay stands for the word "last" among the days of the month.
const lastDay = 0

type field struct {
	name     string
	min, max int
	names    []string // from min upwards
}

var (
	minute  = field{name: "minute", max: 59}
	hour    = field{name: "hour", max: 23}
	day     = field{name: "day of the month", min: 1, max: 31}
	month   = field{name: "month", min: 1, max: 12, names: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")}
	weekday = field{name: "weekday", max: 6, names: strings.Fields("mon tue wed thu fri sat sun")}

	numbered = regexp.MustCompile(`^(?:\*|(\d{1,9})(?:-(\d{1,9}))?)(?:/(\d{1,9}))?$`)
	named    = regexp.MustCompile(`^([a-z]+)(?:-([a-z]+))?`) // GAIA ignores what follows
)

// Parse reads an expression as GAIA does.
func Parse(text string) (Expr, error) {
	parts, err := split(text)
	if err != nil {
		return Expr{}, err
	}
	var sets [5]set
	for i, f := range []field{minute, hour, day, month, weekday} {
		for item := range strings.SplitSeq(parts[i], ",") {
			values, err := f.parse(item)
			if err != nil {
				return Expr{}, fmt.Errorf("the %s %q %w", f.name, item, err)
			}
			sets[i] |= values
		}
	}
	return Expr{
		minutes: sets[0], hours: sets[1], days: sets[2], months: sets[3], weekdays: sets[4],
		fixedTime: !strings.Contains(parts[0]+parts[1], "*") && sets[1] != span(hour.min, hour.max, 1),
	}, nil
}

func split(text string) ([]string, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("it is over the limit of %d characters", maxLength)
	}
	parts := strings.Fields(strings.ToLower(text))
	if len(parts) != 5 {
		return nil, fmt.Errorf("it needs 5 fields (minute, hour, day of the month, month, weekday) and has %d", len(parts))
	}
	return parts, nil
}

var errBackwards = fault.Errorf("runs backwards").Fix("write it as two ranges")

func (f field) parse(item string) (set, error) {
	if match := numbered.FindStringSubmatch(item); match != nil {
		return f.numbers(match[1], match[2], match[3])
	}
	if f.name == day.name && strings.HasPrefix(item, "last") {
		return 1 << lastDay, nil
	}
	match := named.FindStringSubmatch(item)
	if match == nil || f.names == nil {
		return 0, errors.New("is not a number, a range such as 1-5, a step such as */2, or *")
	}
	first, last := slices.Index(f.names, match[1]), slices.Index(f.names, cmp.Or(match[2], match[1]))
	switch {
	case first < 0 || last < 0:
		return 0, fmt.Errorf("is not among the names %s", strings.Join(f.names, ", "))
	case first > last:
		return 0, errBackwards
	}
	return span(f.min+first, f.min+last, 1), nil
}

// numbers reads from-to/every, any part of which may be absent.
func (f field) numbers(from, to, every string) (set, error) {
	first := number(from, f.min)
	last := number(to, f.max)
	if from != "" && to == "" && every == "" {
		last = first
	}
	step, longestStep := number(every, 1), cmp.Or(last, f.max)-first // GAIA takes an end of 0 for none
	switch {
	case min(first, last) < f.min || max(first, last) > f.max:
		return 0, fmt.Errorf("must be from %d to %d", f.min, f.max)
	case first > last:
		return 0, errBackwards
	case step == 0:
		return 0, errors.New("has a step of 0")
	case every != "" && step > longestStep:
		return 0, fmt.Errorf("has a step that is longer than its range of %d", longestStep)
	}
	return span(first, last, step), nil
}

func number(digits string, fallback int) int {
	if value, err := strconv.Atoi(digits); err == nil {
		return value
	}
	return fallback
}
