// Package build says which gaiad this is.
package build

// Version is the release number. Release builds stamp it in with the linker's -X flag.
var Version = "0.1.0"
