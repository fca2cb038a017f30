// Package beat lines up the daemon's periodic checks. Waking costs more than any one of them, so they wake together.
package beat

import "time"

// Next returns the first moment after now that is a whole number of periods on the clock.
func Next(now time.Time, period time.Duration) time.Time {
	return now.Add(period - now.Sub(now.Truncate(period))) // Add keeps the monotonic reading, which Truncate drops
}

// After is time.After for the next beat, which is at most a period away.
func After(period time.Duration) <-chan time.Time {
	return time.After(time.Until(Next(time.Now(), period)))
}
