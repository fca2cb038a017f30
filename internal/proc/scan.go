//go:build linux || windows

package proc

import "github.com/shirou/gopsutil/v3/process"

// Scan reads the process table.
func Scan() (Table, error) {
	pids, err := process.Pids()
	table := make(Table, 0, len(pids))
	for _, pid := range pids {
		if entry, err := Find(int(pid)); err == nil {
			table = append(table, entry)
		}
	}
	return table, err
}
