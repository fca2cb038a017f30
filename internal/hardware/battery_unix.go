//go:build unix

package hardware

import (
	"context"
	"os"
	"os/exec"
	"runtime"
)

func systemBattery(ctx context.Context) Battery {
	if runtime.GOOS != "darwin" {
		return batteryIn(os.DirFS("/sys/class/power_supply"))
	}
	output, _ := exec.CommandContext(ctx, "/usr/bin/pmset", "-g", "batt").Output()
	return batteryOfPmset(string(output))
}
