// Package localzone finds the local time zone as the C library does. Go's time.Local is UTC,
// without a word, for a POSIX rule such as TZ=JST-9 and for a misspelt name.
package localzone

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

// Load returns the zone that TZ names, or the system's. With an error it returns UTC.
func Load() (*time.Location, error) {
	tz := os.Getenv("TZ")
	name := strings.TrimPrefix(tz, ":")
	if runtime.GOOS == "windows" || name == "" || name == "/etc/localtime" {
		return time.Local, nil
	}
	zone, err := byName(name)
	if err != nil {
		zone = byRule(name)
	}
	if zone == nil {
		return time.UTC, fmt.Errorf("TZ=%.64q names no time zone that this machine knows", tz)
	}
	return zone, nil
}

// Apply makes Load's zone time.Local. It must run before any goroutine uses the time.
func Apply() {
	if zone, err := Load(); err == nil {
		time.Local = zone
	}
}

func byName(name string) (*time.Location, error) {
	if !strings.HasPrefix(name, "/") {
		return time.LoadLocation(name)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}

// byRule is nil for an invalid rule. Go reads rules only at the end of a zone file (RFC 8536), so this
// makes one with no transitions and a single local time type, which applies only if the rule does not.
func byRule(rule string) *time.Location {
	const fallback = "???"
	header := "TZif2" + strings.Repeat("\x00", 15+4*4) + "\x00\x00\x00\x01" + "\x00\x00\x00\x04"
	block := header + strings.Repeat("\x00", 6) + fallback + "\x00"
	zone, err := time.LoadLocationFromTZData(rule, []byte(block+block+"\n"+rule+"\n"))
	if err != nil {
		return nil
	}
	if name, _ := time.Now().In(zone).Zone(); name == fallback {
		return nil
	}
	return zone
}

// Describe names a zone by its offsets in the year of now, so that two spellings of one zone are equal.
func Describe(zone *time.Location, now time.Time) string {
	offsetIn := func(month time.Month) string {
		return time.Date(now.UTC().Year(), month, 1, 0, 0, 0, 0, time.UTC).In(zone).Format("UTC-07:00")
	}
	january, july := offsetIn(time.January), offsetIn(time.July)
	if january == july {
		return january
	}
	return january + " in January and " + july + " in July"
}
