package outbound

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"gaiad/internal/secret"
)

// SystemProxyVariables state the system's proxy for a child that reads only variables, as curl does.
// There are none if a variable names one.
func SystemProxyVariables() []string { return system.get().variables(*httpproxy.FromEnvironment()) }

func (s systemProxy) variables(set httpproxy.Config) (env []string) {
	if set.HTTPProxy != "" || set.HTTPSProxy != "" || (s.http == "" && s.https == "") {
		return nil
	}
	exceptions := []string{set.NoProxy}
	for _, pattern := range s.exceptions {
		if suffix := strings.TrimPrefix(pattern, "*"); !strings.ContainsAny(suffix, "*<") { // curl knows no other patterns
			exceptions = append(exceptions, suffix)
		}
	}
	return []string{"http_proxy=" + s.http, "https_proxy=" + s.https, "no_proxy=" + strings.Trim(strings.Join(exceptions, ","), ",")}
}

// SpareLoopback exempts this machine from any proxy that an environment names.
// curl and Python exempt nothing by themselves, and would send a prompt to the proxy on its way to the model.
func SpareLoopback(environ []string) []string {
	set := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		set[name] = value
	}
	lookUp := func(name string) string { return cmp.Or(set[name], set[strings.ToUpper(name)]) }
	if cmp.Or(lookUp("http_proxy"), lookUp("https_proxy"), lookUp("all_proxy")) == "" || lookUp("no_proxy") == "*" {
		return environ
	}
	hosts := strings.Fields(strings.ReplaceAll(lookUp("no_proxy"), ",", " "))
	for _, local := range []string{"localhost", "127.0.0.1"} {
		if !slices.Contains(hosts, local) {
			hosts = append(hosts, local)
		}
	}
	list := strings.Join(hosts, ",")
	return append(secret.Without(environ, "no_proxy"), "no_proxy="+list, "NO_PROXY="+list)
}
