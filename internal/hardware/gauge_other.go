//go:build !linux

package hardware

import "gaiad/internal/proc"

func limitsBelow(int64) []Gauge { return nil }

// MemoryTakenBy is what a process takes of the available memory, or 0 if that is unknown.
func MemoryTakenBy(pid int) int64 {
	resident, _ := proc.Process{PID: pid}.Memory()
	return resident
}
