package hardware

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Battery is the machine's own. It is the zero value if there is none, or if it cannot be read.
type Battery struct {
	Present bool
	InUse   bool // there is no mains power
	Percent int
}

// ReadBattery asks the system, unless GAIAD_POWER_SUPPLY names a folder like Linux's /sys/class/power_supply.
func ReadBattery(ctx context.Context) Battery {
	if folder := os.Getenv("GAIAD_POWER_SUPPLY"); folder != "" {
		return batteryIn(os.DirFS(folder))
	}
	return systemBattery(ctx)
}

// batteryIn weighs a laptop's batteries by their size, and leaves out those of its mouse and the like.
func batteryIn(supplies fs.FS) Battery {
	var charge, size int64
	var draining, mains bool
	entries, _ := fs.ReadDir(supplies, ".")
	for _, entry := range entries {
		text := func(name string) string { return textIn(supplies, entry.Name(), name) }
		number := func(name string) int64 { return numberIn(supplies, entry.Name(), name) }
		if text("scope") == "Device" {
			continue
		}
		if text("type") != "Battery" {
			mains = mains || number("online") > 0
		} else if percent, err := strconv.ParseInt(text("capacity"), 10, 64); err == nil {
			full := cmp.Or(number("energy_full"), number("charge_full"), 1)
			charge, size = charge+percent*full, size+full
			draining = draining || text("status") == "Discharging"
		}
	}
	if size <= 0 {
		return Battery{}
	}
	return Battery{Present: true, InUse: draining && !mains, Percent: int(charge / size)}
}

// batteryOfPmset reads the output of macOS's `pmset -g batt`.
func batteryOfPmset(output string) Battery {
	found := regexp.MustCompile(`InternalBattery.*?(\d+)%`).FindStringSubmatch(output)
	if found == nil {
		return Battery{}
	}
	percent, _ := strconv.Atoi(found[1])
	return Battery{Present: true, InUse: strings.Contains(output, "'Battery Power'"), Percent: percent}
}

// textIn is empty for a file of the kernel's that is not there.
func textIn(root fs.FS, names ...string) string {
	text, _ := fs.ReadFile(root, path.Join(names...))
	return strings.TrimSpace(string(text))
}

func numberIn(root fs.FS, names ...string) int64 {
	number, _ := strconv.ParseInt(textIn(root, names...), 10, 64)
	return number
}
