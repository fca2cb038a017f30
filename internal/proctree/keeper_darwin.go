package proctree

import "syscall"

// adoptsOrphans is false because macOS gives every orphan to launchd.
const adoptsOrphans = false

// becomeKeeper returns the leader's attributes.
func becomeKeeper() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
