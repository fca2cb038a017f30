// Package integration drives the built gaiad binary in scratch homes, with real child processes and
// sockets. The stand-ins for programs that cannot run here are under standin.
package integration
