//go:build unix

package hardware

// Adapters lists the display adapters on Windows.
func Adapters() []Adapter { return nil }
