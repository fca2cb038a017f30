//go:build unix

package diagnostics

import (
	"regexp"

	"golang.org/x/sys/unix"

	"gaiad/internal/textfile"
)

func systemVersion() string {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // it fails only for a bad pointer
	version := unix.ByteSliceToString(kernel.Sysname[:]) + " " + unix.ByteSliceToString(kernel.Release[:])
	for path, pattern := range map[string]string{
		"/etc/os-release": `(?m)^PRETTY_NAME="?([^"\n]+)`,
		"/System/Library/CoreServices/SystemVersion.plist": `ProductVersion</key>\s*<string>([^<]+)`,
	} {
		text, _ := textfile.Read(path)
		if found := regexp.MustCompile(pattern).FindSubmatch(text); found != nil {
			return string(found[1]) + " (" + version + ")"
		}
	}
	return version
}
