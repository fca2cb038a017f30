// Package ginmode hides GIN_MODE while gin initialises, because gin panics before main on a value
// it does not know. Go initialises packages in order of import path, and "gaiad" precedes "github.com".
package ginmode

import "os"

const variable = "GIN_MODE"

var users, wasSet = os.LookupEnv(variable)

func init() { _ = os.Setenv(variable, "release") }

// Restore gives the variable back, for the programs that gaiad starts.
func Restore() {
	if wasSet {
		_ = os.Setenv(variable, users)
	} else {
		_ = os.Unsetenv(variable)
	}
}
