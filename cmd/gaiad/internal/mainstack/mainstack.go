// Package mainstack grows the main goroutine's stack once, before the libraries initialise.
//
// To grow a stack, Go reads the tables of every function on it. Growing inside the libraries would bring
// half a MiB of those tables into memory for good. The package imports nothing, so that it initialises first.
package mainstack

func init() { useStack(0) }

//go:noinline
func useStack(index int) byte {
	var frame [48 << 10]byte
	return frame[index]
}
