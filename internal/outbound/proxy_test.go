package outbound

import (
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpproxy"

	"gaiad/internal/testkit"
)

const scutilReport = `<dictionary> {
  ExceptionsList : <array> {
    0 : *.local
    1 : 169.254/16
    2 : fd00::/8
  }
  ExcludeSimpleHostnames : 1
  FTPPassive : 1
  HTTPEnable : 0
  HTTPPort : 1
  HTTPProxy : off.test
  HTTPSEnable : 1
  HTTPSPort : 3128
  HTTPSProxy : mac.test
  __SCOPED__ : <dictionary> {
    en1 : <dictionary> {
      ExceptionsList : <array> {
        0 : hub.test
      }
      HTTPSEnable : 0
    }
  }
}
`

func TestChoiceOfProxy(t *testing.T) {
	const direct = ""
	windows := parseWindows("win.test:80", "*.Corp.test; 10.*;<local>")
	for name, c := range map[string]struct {
		variables httpproxy.Config
		system    systemProxy
		want      map[string]string
	}{
		"Windows with one proxy": {system: windows, want: map[string]string{
			"https://hub.test": "win.test:80", "http://hub.test": "win.test:80", "http://110.0.0.1": "win.test:80",
			"https://a.b.corp.TEST": direct, "http://10.1.2.3:8000": direct, "http://gpubox:8000": direct,
		}},
		"Windows with one for each scheme": {system: parseWindows("http=a.test:1;https=b.test:2;socks=c.test:3", ""), want: map[string]string{
			"http://hub.test": "a.test:1", "https://hub.test": "b.test:2", "http://gpubox": "a.test:1",
		}},
		"macOS": {system: parseScutil(scutilReport), want: map[string]string{
			"https://hub.test": "mac.test:3128", "https://169.253.0.1": "mac.test:3128", "http://hub.test": direct,
			"https://box.local": direct, "https://169.254.7.7": direct, "https://[fd00::1]": direct, "https://gpubox": direct,
		}},
		"no settings": {system: parseScutil(""), want: map[string]string{"https://hub.test": direct}},
		"a variable replaces the system's settings": {httpproxy.Config{HTTPSProxy: "env.test:1"}, windows, map[string]string{
			"https://a.corp.test": "env.test:1", "http://hub.test": direct,
		}},
		"NO_PROXY adds to them": {httpproxy.Config{NoProxy: "hub.test"}, windows, map[string]string{
			"https://hub.test": direct, "https://other.test": "win.test:80",
		}},
		"this machine": {variables: httpproxy.Config{HTTPProxy: "env.test:1", HTTPSProxy: "env.test:1"}, want: map[string]string{
			"https://LOCALHOST:1": direct, "https://127.0.0.2": direct, "https://[::1]:1": direct, "http://0.0.0.0:11434": direct,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for address, want := range c.want {
				target, err := url.Parse(address)
				testkit.Check(t, err)
				proxy, err := choose(target, c.variables, func() systemProxy { return c.system })
				testkit.Check(t, err)
				got := direct
				if proxy != nil {
					got = proxy.Host
				}
				testkit.Equal(t, "the proxy of "+address, got, want)
			}
		})
	}
}

func TestSystemSettingsAreReadAgainWhenOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		current := systemProxy{http: "office"}
		cache := systemCache{read: func() systemProxy { return current }}
		cache.get()
		current.http = "home"
		time.Sleep(systemMaxAge - time.Second)
		testkit.Equal(t, "the proxy", cache.get().http, "office")
		time.Sleep(time.Second)
		testkit.Equal(t, "the proxy", cache.get().http, "home")
	})
}

func TestAChildGetsTheSystemProxyAsVariables(t *testing.T) {
	system := parseWindows("proxy:3128", "*.corp.example;10.*;<local>")
	got := strings.Join(SpareLoopback(system.variables(httpproxy.Config{NoProxy: "hub"})), " ")
	testkit.Contains(t, got, "http_proxy=proxy:3128 https_proxy=proxy:3128 no_proxy=hub,.corp.example,localhost,127.0.0.1 ")
	testkit.Equal(t, "beside a variable", len(system.variables(httpproxy.Config{HTTPSProxy: "other:1"})), 0)
}
