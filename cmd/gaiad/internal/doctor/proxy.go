package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/outbound"
	"gaiad/internal/proc"
	"gaiad/packaging/service"
)

const proxyPatience = 5 * time.Second

func proxyPort(scheme string) string {
	return map[string]string{"http": "80", "https": "443", "socks4": "1080", "socks4a": "1080", "socks5": "1080", "socks5h": "1080"}[scheme]
}

// checkProxy never shows a variable's value, which can hold a password.
func (e *examination) checkProxy(ctx context.Context) {
	var reached []string
	tried := map[string]bool{}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"} {
		value := os.Getenv(name)
		if value == "" || tried[value] {
			continue
		}
		tried[value] = true
		fix := "correct it, or " + run(unsetCommand(name))
		if address, valid := proxyAddress(value); !valid {
			e.problem(finding(name, name+" is not an address such as http://proxy.example.com:3128", fix))
		} else if err := reach(ctx, address); err != nil {
			e.problem(finding(name, fmt.Sprintf("downloads that use the proxy in %s will fail, as it does not answer: %v", name, err), fix))
		} else if !slices.Contains(reached, address) {
			reached = append(reached, address)
		}
	}
	if !e.failed("proxy") {
		e.checkLocalCalls()
	}
	if cause, fix := OtherNetwork(e.paths, e.record); cause != "" && e.daemonErr == nil && !e.failed("proxy") {
		e.note(finding("", cause, fix))
	}
	e.saw("%s", cmp.Or(strings.Join(reached, ", "), "none"))
}

// OtherNetwork says how the daemon's proxy and certificate variables differ from this shell's, if they do.
func OtherNetwork(paths home.Paths, daemon instance.Record) (cause, fix string) {
	getenv, err := (proc.Process{PID: daemon.PID}).Getenv()
	if err != nil {
		return "", ""
	}
	names := outbound.Differences(getenv)
	if len(names) == 0 {
		return "", ""
	}
	return "the daemon and this shell differ in " + strings.Join(names, " and "), "to use this shell's, " + ApplyEnvironment(paths)
}

// proxyAddress is a proxy's host and port. As in Go and Python, the scheme may be left out.
func proxyAddress(value string) (address string, valid bool) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	// An unescaped / in a password would make the user's name the host.
	if err != nil || parsed.Hostname() == "" || proxyPort(parsed.Scheme) == "" ||
		strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return "", false
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), proxyPort(parsed.Scheme))), true
}

func reach(ctx context.Context, address string) error {
	connection, err := (&net.Dialer{Timeout: proxyPatience}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}

// checkLocalCalls looks at this shell, and at the environment that the daemon hands to its agents.
func (e *examination) checkLocalCalls() {
	const harm = " sends the local calls of GAIA's Python code to the proxy, as NO_PROXY lacks "
	if name, exempt, lacking := proxiesLocalCalls(os.Getenv); name != "" {
		found := finding(name, name+harm+strings.Join(lacking, " and "),
			run(exportCommand("NO_PROXY", "no_proxy", strings.Join(append(exempt, lacking...), ",")))+" and keep that in your profile")
		if e.daemonErr == nil {
			found.Fix += ", then " + ApplyEnvironment(e.paths)
		}
		e.problem(found)
	} else if getenv, err := (proc.Process{PID: e.record.PID}).Getenv(); err == nil && e.daemonErr == nil {
		if name, _, lacking := proxiesLocalCalls(getenv); name != "" {
			e.problem(finding(name, "the daemon's "+name+harm+strings.Join(lacking, " and "), ApplyEnvironment(e.paths)))
		}
	}
}

// proxiesLocalCalls names the variable, if any, that takes Python's calls to this machine through a proxy.
// Unlike Go, Python exempts nothing by itself, and prefers the lower-case names.
func proxiesLocalCalls(getenv func(string) string) (name string, exempt, lacking []string) {
	exempt = strings.FieldsFunc(cmp.Or(getenv("no_proxy"), getenv("NO_PROXY")), func(char rune) bool { return char == ',' || char == ' ' })
	lacking = slices.DeleteFunc([]string{"localhost", loopback.Host}, func(host string) bool {
		return slices.ContainsFunc(exempt, func(entry string) bool { return entry == "*" || strings.EqualFold(entry, host) })
	})
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"} {
		if getenv(name) != "" && len(lacking) > 0 {
			return name, exempt, lacking
		}
	}
	return "", nil, nil
}

// ApplyEnvironment is how the daemon gets this shell's variables.
func ApplyEnvironment(paths home.Paths) string {
	if installed, _ := service.Find(paths); installed != nil {
		return run("gaiad service install")
	}
	return run("gaiad restart")
}
