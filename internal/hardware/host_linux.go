package hardware

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func cards() (found []Card) {
	folders, _ := filepath.Glob("/sys/class/drm/card*/device")
	for _, folder := range folders {
		read := func(name string) float64 {
			text, _ := os.ReadFile(filepath.Join(folder, "mem_info_"+name)) // only AMD's driver has these
			size, _ := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
			return size
		}
		if card := (Card{read("vram_total"), read("vram_used"), read("gtt_total"), read("gtt_used")}); card.VRAM > 0 {
			found = append(found, card)
		}
	}
	return found
}

// RaiseLockLimit lets this process, and those that it starts, lock as much memory as the system allows. The NPU needs that.
func RaiseLockLimit() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil {
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) // LockLimit shows the outcome
	}
}

// LockLimit is how many bytes a process can come to lock, if that is limited.
func LockLimit(pid int) (bytes int64, limited bool) {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_MEMLOCK, nil, &limit) != nil || limit.Max == unix.RLIM_INFINITY {
		return 0, false
	}
	return int64(limit.Max), true
}
