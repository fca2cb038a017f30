//go:build unix

package shim

import "errors"

// Launch is for Windows. Here the shim replaces Python with the daemon.
func Launch(string) (code int, err error) {
	return 0, errors.New("only the shim on Windows runs this; use `gaiad serve`")
}
