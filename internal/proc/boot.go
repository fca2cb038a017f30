package proc

import (
	"time"

	"github.com/shirou/gopsutil/v3/host"
)

// BootTime is when the machine last started.
func BootTime() (time.Time, error) {
	seconds, err := host.BootTime()
	return time.Unix(int64(seconds), 0), err
}
