//go:build unix

package main

import (
	"os"
	"runtime"
)

// browserCommand opens a page, or is nil where there is no desktop to open it on.
func browserCommand(page string) []string {
	switch {
	case runtime.GOOS == "darwin":
		return []string{"open", page}
	case os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open", page}
	}
	return nil
}
