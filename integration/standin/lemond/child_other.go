//go:build !linux

package main

import "os/exec"

// dieWithParent does nothing: the real server, too, arranges that on Linux alone.
func dieWithParent(*exec.Cmd) {}
