//go:build !linux

package hardware

func cards() []Card { return nil }

// RaiseLockLimit does nothing: only Linux limits the memory that the NPU locks.
func RaiseLockLimit() {}

// LockLimit reports no limit.
func LockLimit(int) (bytes int64, limited bool) { return 0, false }
