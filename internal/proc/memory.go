package proc

import "github.com/shirou/gopsutil/v3/mem"

// TotalMemory is the machine's memory in bytes.
func TotalMemory() (int64, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return 0, err
	}
	return int64(memory.Total), nil
}
