package proc

import "github.com/shirou/gopsutil/v3/mem"

// SystemMemory is the machine's memory in bytes.
type SystemMemory struct{ Total, Available, SwapFree uint64 }

// ReadSystemMemory counts swap that cannot be read as none.
func ReadSystemMemory() (SystemMemory, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return SystemMemory{}, err
	}
	found := SystemMemory{Total: memory.Total, Available: memory.Available}
	if swap, err := mem.SwapMemory(); err == nil {
		found.SwapFree = swap.Free
	}
	return found, nil
}

// AvailableMemory is the machine's memory, and how much of it programs could take without swapping, in bytes.
func AvailableMemory() (total, available int64, err error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return 0, 0, err
	}
	return int64(memory.Total), int64(memory.Available), nil
}
