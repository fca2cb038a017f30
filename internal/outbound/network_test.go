package outbound

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"gaiad/internal/testkit"
)

func TestPrivateTextReachesTheOwnNetworkWithoutTheProxy(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:3128")
	t.Setenv("NO_PROXY", "none.example")
	choose := NewPrivateTransport(&http.Transport{}).other().Proxy
	for host, proxied := range map[string]bool{"192.168.1.20": false, "100.100.1.2": false, "[fd00::1]": false, "203.0.113.2": true} {
		proxy, err := choose(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+host+":11434/v1", nil))
		testkit.Check(t, err)
		testkit.Equal(t, host+" is reached through the proxy", proxy != nil, proxied)
	}
}
