// Package clock holds gaiad's uses of time: GAIA's float seconds, aligned ticks, and waiting for a condition.
package clock

import (
	"context"
	"iter"
	"math"
	"sync"
	"time"
)

// Seconds is t in the float Unix seconds of GAIA's files and routes, to the microsecond.
func Seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// Time is the inverse of Seconds.
func Time(seconds float64) time.Time { return time.UnixMicro(int64(math.Round(seconds * 1e6))) }

// Duration converts a count of seconds, stopping at a century so that sums cannot overflow.
func Duration(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(seconds, century) * float64(time.Second))
}

// NextTick is the first moment after now that is a whole number of periods on the clock.
// Waking costs an idle daemon more than any one of its periodic checks, so they wake together.
func NextTick(now time.Time, period time.Duration) time.Time {
	return now.Add(period - now.Sub(now.Truncate(period))) // Add keeps the monotonic reading, which Truncate drops
}

// Tick is time.After for the next tick, which is at most a period away.
func Tick(period time.Duration) <-chan time.Time {
	return time.After(time.Until(NextTick(time.Now(), period)))
}

// AwaitTick waits for the next tick, and reports false if ctx ends first.
func AwaitTick(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, time.Until(NextTick(time.Now(), period))) == nil
}

// Repeat does work in the background after each pause, until ctx ends or stop is called. stop waits for it.
func Repeat(ctx context.Context, pause time.Duration, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() {
		for Sleep(ctx, pause) == nil {
			work(ctx)
		}
	})
	return func() {
		cancel()
		worker.Wait()
	}
}

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Poll runs a loop's body at once, and again after pauses that grow from 1 ms to longest, until ctx ends.
// It yields the time since the first run.
func Poll(ctx context.Context, longest time.Duration) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		began := time.Now()
		for pause := time.Millisecond; yield(time.Since(began)); pause = min(pause+pause/4, longest) {
			if Sleep(ctx, pause) != nil {
				return
			}
		}
	}
}
