//go:build !darwin && !windows

package outbound

func readSystem() systemProxy { return systemProxy{} }
