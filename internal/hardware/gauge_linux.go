package hardware

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupLayout is where one version of cgroups keeps its figures.
type cgroupLayout struct {
	mount, usage string
	limits       []string
	statPrefix   string
}

var (
	cgroupV1 = cgroupLayout{"sys/fs/cgroup/memory", "memory.usage_in_bytes", []string{"memory.limit_in_bytes"}, "total_"}
	cgroupV2 = cgroupLayout{"sys/fs/cgroup", "memory.current", []string{"memory.max", "memory.high"}, ""}
)

func limitsBelow(total int64) []Gauge { return cgroupLimits(os.DirFS("/"), total) }

// cgroupLimits reads this process's cgroup and those above it. A container may show only some of them.
func cgroupLimits(root fs.FS, below int64) (gauges []Gauge) {
	for line := range strings.Lines(textIn(root, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		layout := cgroupV2
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			layout = cgroupV1
		} else if controllers != "" {
			continue
		}
		for last := ""; group != last; group, last = path.Dir(group), group {
			if gauge := layout.read(root, group, below); gauge.Total < below {
				gauges = append(gauges, gauge)
			}
		}
	}
	return gauges
}

// read counts cached files as available, as the kernel does for the machine.
func (l cgroupLayout) read(root fs.FS, group string, noLimit int64) Gauge {
	folder := path.Join(l.mount, group)
	gauge := Gauge{Name: "the cgroup " + group, Total: noLimit}
	for _, name := range l.limits {
		if limit := numberIn(root, folder, name); limit > 0 {
			gauge.Total = min(gauge.Total, limit)
		}
	}
	if gauge.Total == noLimit {
		return gauge
	}
	gauge.Available = gauge.Total - numberIn(root, folder, l.usage)
	for line := range strings.Lines(textIn(root, folder, "memory.stat")) {
		name, figure, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == l.statPrefix+"active_file" || name == l.statPrefix+"inactive_file" {
			cached, _ := strconv.ParseInt(figure, 10, 64)
			gauge.Available += cached
		}
	}
	gauge.Available = max(gauge.Available, 0)
	return gauge
}

// MemoryTakenBy is what a process takes of the available memory, or 0 if that is unknown. Linux counts a mapped file as available.
func MemoryTakenBy(pid int) int64 {
	var size, resident, mapped int64
	_, _ = fmt.Sscan(textIn(os.DirFS("/proc"), strconv.Itoa(pid), "statm"), &size, &resident, &mapped)
	return (resident - mapped) * int64(os.Getpagesize())
}
