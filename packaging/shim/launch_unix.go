//go:build unix

package shim

import "gaiad/internal/fault"

// Launch is for Windows. Here the shim replaces Python with the daemon.
func Launch(string) (code int, err error) {
	return 0, fault.Errorf("only the shim on Windows runs this").Fix("use `gaiad serve`")
}
