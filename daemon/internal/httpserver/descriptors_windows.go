package httpserver

// systemDescriptorLimit is the number of handles that a Windows process can have.
func systemDescriptorLimit() int64 { return 1 << 24 }
