package gpumemory

import (
	"io/fs"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
)

var settingNames = map[string]string{"linux": "the GPU's shared memory limit (GTT)", "windows": "Variable Graphics Memory"}

const restartStep = "Restart the computer."

// guide returns the value to type, and the steps.
func guide(system string, setting float64) (value string, steps []string) {
	if system == "linux" {
		value = strconv.FormatInt(pagesOf(setting), 10)
		return value, append(linuxSteps(os.DirFS("/"), value), restartStep)
	}
	value = strconv.Itoa(int(inWholeGiB(setting)))
	return value, []string{
		"In AMD Software, open Performance, then Tuning, and set Variable Graphics Memory to " + value + " GB or the next size above.",
		"If it has no such setting, set the UMA frame buffer size in the BIOS instead.",
		restartStep,
	}
}

func pagesOf(gb float64) int64 { return int64(math.Round(gb * 1e9 / 4096)) }

func inWholeGiB(gb float64) float64 { return math.Ceil(gb * 1e9 / (1 << 30)) }

var setsLimit = regexp.MustCompile(`ttm\.pages_limit|amdgpu\.gttsize`)

// linuxSteps names the place where this system takes the limit from. root is the whole file system.
func linuxSteps(root fs.FS, pages string) []string {
	exists := func(path string) bool {
		_, err := fs.Stat(root, path)
		return err == nil
	}
	module := "ttm"
	if exists("sys/module/amdttm/parameters/pages_limit") {
		module = "amdttm"
	}
	argument := module + ".pages_limit=" + pages
	live, _ := fs.ReadFile(root, "sys/module/"+module+"/parameters/pages_limit")
	livePages, _ := strconv.ParseInt(strings.TrimSpace(string(live)), 10, 64)
	commandLine, unreadable := fs.ReadFile(root, "proc/cmdline")
	switch {
	case exists("run/ostree-booted"):
		return []string{"Run `sudo rpm-ostree kargs --editor`, and put `" + argument + "` in place of any pages_limit or gttsize."}
	case livePages > 0 && (!exists("sys/module/"+module+"/initstate") || unreadable != nil || setsLimit.Match(commandLine)):
		return []string{
			"Put `" + argument + "` on the kernel command line, in place of any pages_limit or gttsize.",
			"With GRUB, that is GRUB_CMDLINE_LINUX_DEFAULT in /etc/default/grub, followed by `sudo update-grub`.",
		}
	}
	return []string{
		"As root, put the line `options " + module + " pages_limit=" + pages +
			"` in /etc/modprobe.d/ttm.conf, and remove any other pages_limit or gttsize in that folder.",
		"Rebuild the boot image with `sudo update-initramfs -u`, `sudo dracut --regenerate-all -f` or `sudo mkinitcpio -P`, " +
			"whichever the system has.",
	}
}
