package main

import (
	"os"

	"golang.org/x/sys/windows"
)

// allowEscapes has a console take the sequences that move its cursor, and reports whether it does.
func allowEscapes(file *os.File) bool {
	var mode uint32
	console := windows.Handle(file.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

// browserCommand opens a page.
func browserCommand(page string) []string {
	return []string{"rundll32", "url.dll,FileProtocolHandler", page}
}
