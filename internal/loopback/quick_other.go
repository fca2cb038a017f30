//go:build !linux

package loopback

import "net"

// Quick returns conn. Only Linux has a cheaper way.
func Quick(conn *net.TCPConn) net.Conn { return conn }

// AllowPreemption has nothing to do here.
func AllowPreemption() {}
