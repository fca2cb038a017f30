package outbound

import (
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// systemProxy is the manual proxy of Windows or macOS. Like Python, gaiad runs no auto-configuration script.
type systemProxy struct {
	http, https string
	exceptions  []string // host patterns with *, address ranges, and simpleHosts
}

// simpleHosts is the exception for every name without a dot.
const simpleHosts = "<local>"

func (s systemProxy) bypasses(host string) bool {
	address, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(s.exceptions, func(exception string) bool {
		if exception == simpleHosts {
			return !strings.ContainsAny(host, ".:")
		}
		if network, bits, isRange := strings.Cut(exception, "/"); isRange {
			if !strings.Contains(network, ":") { // macOS writes 169.254/16
				network += strings.Repeat(".0", max(0, 3-strings.Count(network, ".")))
			}
			prefix, _ := netip.ParsePrefix(network + "/" + bits)
			return prefix.Contains(address)
		}
		matched, _ := path.Match(strings.ToLower(exception), strings.ToLower(host))
		return matched
	})
}

// parseWindows reads the registry's ProxyServer, which is host:port or http=host:port;https=host:port, and its ProxyOverride.
func parseWindows(server, override string) systemProxy {
	entries := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ";", " ")) }
	settings := systemProxy{exceptions: entries(override)}
	for _, entry := range entries(server) {
		switch scheme, address, named := strings.Cut(entry, "="); {
		case !named:
			settings.http, settings.https = entry, entry
		case scheme == "http":
			settings.http = address
		case scheme == "https":
			settings.https = address
		}
	}
	return settings
}

// parseScutil reads what `scutil --proxy` prints, leaving out the dictionaries of single interfaces.
func parseScutil(report string) (settings systemProxy) {
	values := map[string]string{}
	var within []string // the keys of the open braces
	for line := range strings.Lines(report) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " : ")
		switch {
		case strings.HasSuffix(key+value, "{"):
			within = append(within, key)
		case key == "}" && len(within) > 0:
			within = within[:len(within)-1]
		case len(within) == 1:
			values[key] = value
		case len(within) == 2 && within[1] == "ExceptionsList":
			settings.exceptions = append(settings.exceptions, value)
		}
	}
	if values["ExcludeSimpleHostnames"] == "1" {
		settings.exceptions = append(settings.exceptions, simpleHosts)
	}
	address := func(scheme string) string {
		if values[scheme+"Enable"] != "1" || values[scheme+"Proxy"] == "" {
			return ""
		}
		return net.JoinHostPort(values[scheme+"Proxy"], values[scheme+"Port"])
	}
	settings.http, settings.https = address("HTTP"), address("HTTPS")
	return settings
}
