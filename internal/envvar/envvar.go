// Package envvar reads numbers from environment variables. One that is unset or blank gives the fallback.
package envvar

import (
	"math"
	"os"
	"strconv"
	"strings"

	"gaiad/internal/fault"
)

const aDuration = "a number of seconds above 0"

// Int reads a whole number that is at least least.
func Int(name string, fallback, least int) (int, error) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return fallback, nil
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < least {
		return 0, invalid(name, "a whole number from "+strconv.Itoa(least), text)
	}
	return value, nil
}

// Seconds reads a number above 0, which may be "inf" for no limit.
func Seconds(name string, fallback float64) (float64, error) {
	return ParseSeconds(name, os.Getenv(name), fallback)
}

// FiniteSeconds is Seconds for a variable that cannot be "inf".
func FiniteSeconds(name string, fallback float64) (float64, error) {
	value, err := Seconds(name, fallback)
	if math.IsInf(value, 1) {
		return 0, invalid(name, aDuration, os.Getenv(name))
	}
	return value, err
}

// ParseSeconds is Seconds for a value that has been read already.
func ParseSeconds(name, text string, fallback float64) (float64, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return fallback, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || value <= 0 || math.IsNaN(value) {
		return 0, invalid(name, aDuration, text)
	}
	return value, nil
}

func invalid(name, wanted, found string) error {
	return fault.Errorf("%s must be %s, found %q", name, wanted, found).Fix("correct or unset it, then run `gaiad restart`")
}
