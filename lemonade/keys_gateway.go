package lemonade

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/keyring"
	"gaiad/internal/plain"
	"gaiad/internal/textfile"
)

// The gateway's address can be changed, so its key is stored with the one address that may be sent it.
const (
	gatewayProvider   = "amd"
	defaultGatewayURL = "https://llm-api.amd.com/Unified/v1"
)

// newGatewayValue is what to store for a key that a client has just given.
func (k Keys) newGatewayValue(ctx context.Context, key string) (string, error) {
	if !k.store().TakesGatewayRecords() {
		return key, nil
	}
	address, err := k.gatewayURL(ctx)
	return keyring.Gateway{Key: key, BaseURL: address}.Record(), err
}

// gatewayURL is the address that Lemonade has for the gateway, else GAIA's setting, else AMD's.
func (k Keys) gatewayURL(ctx context.Context) (string, error) {
	if server, err := k.ownServer(); err == nil {
		listed, err := cloudProviders(ctx, server)
		if err != nil {
			return "", err
		}
		for _, provider := range listed {
			if provider.Name == gatewayProvider && provider.BaseURL != "" {
				return provider.BaseURL, nil
			}
		}
	}
	var saved struct {
		BaseURL string `json:"base_url"`
	}
	err := textfile.ReadJSON(filepath.Join(filepath.Dir(k.Paths.Config), "gateway.json"), &saved)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fault.New(http.StatusServiceUnavailable, "cannot tell the gateway's address: %w", err).Fix("correct or delete that file")
	}
	return cmp.Or(strings.TrimSpace(saved.BaseURL), defaultGatewayURL), nil
}

// gatewayKeyFor returns the key in a stored value, if it may go to address. A bare key is tied to the first address that it goes to.
func (k Keys) gatewayKeyFor(ctx context.Context, stored, address string) (string, error) {
	gateway, err := keyring.ParseGateway(stored)
	switch {
	case err != nil:
		return "", fault.New(http.StatusServiceUnavailable, "%w", err).Fix("enter the gateway's key again")
	case gateway.BaseURL != "" && endpointOf(gateway.BaseURL) != endpointOf(address):
		return "", fault.New(http.StatusServiceUnavailable, "the stored key of %s is for %q, but Lemonade would send it to %q",
			gatewayProvider, plain.Cut(endpointOf(gateway.BaseURL), 200), plain.Cut(endpointOf(address), 200)).
			Fix("if that address is right, enter the key again while Lemonade runs")
	case gateway.BaseURL == "" && address != "" && k.store().TakesGatewayRecords():
		gateway.BaseURL = address
		if _, err := k.store().Replace(ctx, keyring.GatewayKey, stored, gateway.Record()); err != nil {
			return "", noStore(gatewayProvider, err)
		}
	}
	return gateway.Key, nil
}

// endpointOf reduces an address to its scheme, host, port and path, each in one spelling.
func endpointOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return address
	}
	port := cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme])
	return parsed.Scheme + "://" + net.JoinHostPort(strings.ToLower(parsed.Hostname()), port) + strings.TrimRight(parsed.EscapedPath(), "/")
}
