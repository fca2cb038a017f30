//go:build unix

package httpserver

import (
	"math"
	"syscall"
)

// systemDescriptorLimit is the soft limit, which Go has raised to the hard one.
func systemDescriptorLimit() int64 {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int64(min(limit.Cur, math.MaxInt32))
}
