// Package epoch converts the float Unix seconds that GAIA's files and routes use.
package epoch

import (
	"math"
	"time"
)

// Seconds is t in Unix seconds, to the microsecond.
func Seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// Time is the inverse of Seconds.
func Time(seconds float64) time.Time { return time.UnixMicro(int64(math.Round(seconds * 1e6))) }

// Duration converts a count of seconds, stopping at a century so that sums cannot overflow.
func Duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}
