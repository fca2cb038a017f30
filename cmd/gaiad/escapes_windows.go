package main

import (
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes reports whether a terminal understands escape sequences. A console does only once it is asked to.
func enableEscapes(terminal io.Writer) bool {
	file, isFile := terminal.(*os.File)
	var mode uint32
	if !isFile || windows.GetConsoleMode(windows.Handle(file.Fd()), &mode) != nil {
		return false
	}
	return windows.SetConsoleMode(windows.Handle(file.Fd()), mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
