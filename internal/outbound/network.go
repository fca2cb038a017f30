package outbound

import (
	"context"
	"net"
	"net/netip"
	"slices"
)

// sharedAddresses are those that carriers, and private networks such as Tailscale, hand out.
var sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")

// IsOwnNetwork reports whether none of a host's addresses is a public one.
func IsOwnNetwork(ctx context.Context, host string) (bool, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return err == nil && !slices.ContainsFunc(addresses, func(a netip.Addr) bool {
		return a.IsGlobalUnicast() && !a.IsPrivate() && !sharedAddresses.Contains(a.Unmap())
	}), err
}
