// Package inflight counts a handler's open requests, so that the daemon can tell when it is idle and wait for them at a stop.
package inflight

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
)

// Counter is safe for concurrent use.
type Counter struct {
	OnIdle func() // called when the last request ends; it must not block

	open  atomic.Int64
	ended sync.WaitGroup
}

// Begin counts a request. It must not be called once Wait has been.
func (c *Counter) Begin() {
	c.open.Add(1)
	c.ended.Add(1)
}

// End is called once for each Begin.
func (c *Counter) End() {
	defer c.ended.Done()
	if c.open.Add(-1) == 0 {
		c.OnIdle()
	}
}

// Open never waits.
func (c *Counter) Open() int { return int(c.open.Load()) }

// Wait returns when every request has ended.
func (c *Counter) Wait() { c.ended.Wait() }

// NewID names a run, in eight hexadecimal digits.
func NewID() string {
	const eightDigits = 1 << 28
	return strconv.FormatInt(eightDigits+rand.Int64N(15*eightDigits), 16)
}
