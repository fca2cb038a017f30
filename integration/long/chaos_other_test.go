//go:build long && !linux

package long

import "testing"

// Only Linux has namespaces, and lets one process change the limits of another.

func ranIsolated(*testing.T, uint64) bool { return false }

func (c *chaos) shortageFaults() map[string]func() { return nil }
