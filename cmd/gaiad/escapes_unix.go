//go:build unix

package main

import (
	"io"
	"os"
)

// enableEscapes reports whether a terminal understands escape sequences.
func enableEscapes(io.Writer) bool { return os.Getenv("TERM") != "dumb" }
