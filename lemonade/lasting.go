package lemonade

import (
	"net/url"
	"os"
	"os/exec"
	"strconv"

	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/settings"
)

// LastingPort returns the one port on which the installed GAIA looks for Lemonade, or 0 if it needs none from gaiad.
// With a port, an error says why gaiad leaves it alone.
func LastingPort(paths home.Paths) (port int, leftAlone error) {
	port = localPort(systemURL(os.Getenv("GAIA_SYSTEM_LEMONADE_URL")))
	if port < 1024 { // elsewhere, or not for a user's program to take
		return 0, nil
	}
	target, err := Choose(paths)
	if err != nil {
		return port, err
	}
	if localPort(target.BaseURL) == port || (!target.External() && !hasOwn(paths)) {
		return 0, nil
	}
	if gaia := gaiapkg.Find(paths); gaia.Version == "" || len(gaia.Digests()) > 0 {
		return 0, nil
	}
	chosen, err := settings.Load(paths.Settings())
	if err != nil {
		return port, err
	}
	if !chosen.LastingAddress {
		return port, fault.Errorf("lasting_address is off").Fix("run `gaiad config unset lasting_address`")
	}
	// It could not start beside our listener, and at login either may come first.
	for _, name := range []string{"lemond", "lemonade-server", "LemonadeServer"} {
		if program, err := exec.LookPath(name); err == nil {
			return port, fault.Errorf("gaiad leaves that port to %s", program).Fix("start that Lemonade, or uninstall it")
		}
	}
	return port, nil
}

// localPort is 0 unless the address names a port on this machine.
func localPort(baseURL string) int {
	address, err := url.Parse(baseURL)
	if err != nil || !loopback.IsHost(address.Host) {
		return 0
	}
	port, _ := strconv.Atoi(address.Port())
	return port
}
