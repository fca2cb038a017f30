// Package integration drives the built gaiad binary in scratch homes, with real child processes and
// sockets. Each area has a package below this one. What they share is in internal/harness, and the
// stand-ins for other programs are under standin. The tests in long wait real minutes, and need that build tag.
package integration
