package proc

import (
	"runtime"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/disk"
	"github.com/shirou/gopsutil/v3/process"
)

// inspect avoids process.NewProcess, which leaves a descriptor open until the next collection.
func (p Process) inspect() *process.Process { return &process.Process{Pid: int32(p.PID)} }

// Name is the program's short name.
func (p Process) Name() (string, error) { return p.inspect().Name() }

// Getenv returns a lookup in the environment that the process started with.
func (p Process) Getenv() (func(name string) string, error) {
	environ, err := p.environ()
	if err != nil {
		return nil, err
	}
	return func(name string) string {
		for _, entry := range environ {
			key, value, _ := strings.Cut(entry, "=")
			if key == name || (runtime.GOOS == "windows" && strings.EqualFold(key, name)) {
				return value
			}
		}
		return ""
	}, nil
}

// Memory is the process's resident size in bytes.
func (p Process) Memory() (int64, error) {
	memory, err := p.inspect().MemoryInfo()
	if err != nil {
		return 0, err
	}
	return int64(memory.RSS), nil
}

// CPUTime is the processor time that the process has used.
func (p Process) CPUTime() (time.Duration, error) {
	times, err := p.inspect().Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}

// FreeDisk is the number of bytes that can still be written beside path, which must exist.
func FreeDisk(path string) (int64, error) {
	usage, err := disk.Usage(path)
	if err != nil {
		return 0, err
	}
	return int64(usage.Free), nil
}

// Environ is the environment that the process started with.
func (p Process) Environ() ([]string, error) { return p.environ() }
