package logfile

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	consoleBacklog = 1024 // lines
	flushLimit     = time.Second
)

// Console is a writer that never waits, for a terminal that can be paused or a pipe that nobody reads.
// It drops the lines that do not fit in its backlog, and says so. It is safe for concurrent use.
type Console struct {
	lines   chan string
	dropped atomic.Int64
	closing chan struct{}
	done    chan struct{}
}

// NewConsole writes to out until Close is called.
func NewConsole(out io.Writer) *Console {
	c := &Console{lines: make(chan string, consoleBacklog), closing: make(chan struct{}), done: make(chan struct{})}
	go c.copyTo(out)
	return c
}

// Write never fails.
func (c *Console) Write(line []byte) (int, error) {
	select {
	case c.lines <- string(line):
	default:
		c.dropped.Add(1)
	}
	return len(line), nil
}

func (c *Console) copyTo(out io.Writer) {
	defer close(c.done)
	for {
		select {
		case line := <-c.lines:
			_, _ = io.WriteString(out, line)
		case <-c.closing:
			if len(c.lines) == 0 {
				return
			}
		}
		if len(c.lines) == 0 && c.dropped.Load() > 0 {
			fmt.Fprintf(out, "%d lines were left out while the console was blocked; the log has them\n", c.dropped.Swap(0))
		}
	}
}

// Close gives the backlog a moment to be written.
func (c *Console) Close() {
	close(c.closing)
	select {
	case <-c.done:
	case <-time.After(flushLimit):
	}
}
