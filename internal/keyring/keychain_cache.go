//go:build unix

package keyring

import (
	"context"
	"regexp"
	"time"

	"gaiad/internal/clock"
)

// denialHoldOff is how long an unchanged item is not asked for again after the user has refused it.
const denialHoldOff = time.Hour

// keychainCache holds the last read of each item, since every read of a secret may raise a dialog. turn guards it.
type keychainCache map[string]keychainRead

// keychainRead is a secret, or a denial.
type keychainRead struct {
	attributes string // as they were just before the read; they include the time of the last change
	value      string
	denial     error
	at         time.Time
}

func (r keychainRead) holdsFor(attributes string) bool {
	return r.attributes == attributes && (r.denial == nil || time.Since(r.at) < denialHoldOff)
}

var modifiedAttribute = regexp.MustCompile(`"mdat"<timedate>=\S*\s+"(\d{14})Z`)

// awaitNextSecond waits out the second of an item's last change, as a further change within it would not show.
// It reports whether the attributes have that time.
func awaitNextSecond(ctx context.Context, attributes string) (dated bool) {
	match := modifiedAttribute.FindStringSubmatch(attributes)
	if match == nil {
		return false
	}
	modified, err := time.Parse("20060102150405", match[1])
	return err == nil && clock.Sleep(ctx, min(time.Until(modified.Add(time.Second)), time.Second)) == nil
}
