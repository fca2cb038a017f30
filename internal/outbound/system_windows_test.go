package outbound

import (
	"crypto/rand"
	"errors"
	"testing"

	"golang.org/x/sys/windows/registry"

	"gaiad/internal/testkit"
)

func TestRegistry(t *testing.T) {
	path := `Software\gaiad-test-` + rand.Text()
	key, _, err := registry.CreateKey(registry.CURRENT_USER, path, registry.SET_VALUE)
	testkit.Check(t, err)
	defer func() { testkit.Check(t, errors.Join(key.Close(), registry.DeleteKey(registry.CURRENT_USER, path))) }()
	testkit.Check(t, key.SetStringValue("ProxyServer", "proxy.test:8080"))
	testkit.Check(t, key.SetStringValue("ProxyOverride", "*.corp.test"))
	testkit.Check(t, key.SetDWordValue("ProxyEnable", 0))
	testkit.Equal(t, "a proxy that is turned off", readRegistry(path).https, "")
	testkit.Check(t, key.SetDWordValue("ProxyEnable", 1))
	testkit.Equal(t, "a proxy that is turned on", readRegistry(path).https, "proxy.test:8080")
	testkit.Equal(t, "its exception holds", readRegistry(path).bypasses("a.corp.test"), true)
}
