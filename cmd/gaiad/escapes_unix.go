//go:build unix

package main

import "io"

// enableEscapes reports whether a terminal understands escape sequences.
func enableEscapes(io.Writer) bool { return true }
