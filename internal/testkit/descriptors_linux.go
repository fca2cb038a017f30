package testkit

import (
	"syscall"
	"testing"
)

// WithoutDescriptors runs work while this process can open no file. The test must not be parallel.
func WithoutDescriptors(t testing.TB, work func()) {
	t.Helper()
	var limit syscall.Rlimit
	Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	defer func() { Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	work()
}
