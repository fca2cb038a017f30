package outbound

import (
	"context"
	"os/exec"
	"time"
)

// readSystem runs scutil, since the framework that it asks would need cgo.
func readSystem() systemProxy {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	report, _ := exec.CommandContext(ctx, "/usr/sbin/scutil", "--proxy").Output()
	return parseScutil(string(report))
}
