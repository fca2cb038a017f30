//go:build linux || windows

package proc

import (
	"runtime"

	"github.com/shirou/gopsutil/v3/process"
)

// Scan reads the process table. With an error, some processes may be missing from it.
func Scan() (Table, error) {
	pids, err := process.Pids()
	table := make(Table, 0, len(pids))
	for _, pid := range pids {
		entry, findErr := Find(int(pid))
		if findErr == nil {
			table = append(table, entry)
		} else if cannotTell(findErr) && runtime.GOOS == "linux" { // Windows has processes that nobody may open
			err = findErr
		}
	}
	return table, err
}
