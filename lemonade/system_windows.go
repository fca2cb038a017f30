package lemonade

import (
	"syscall"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

// Windows takes seconds to refuse a connection to a closed port, while a listener accepts at once.
const (
	dialPatience   = 50 * time.Millisecond
	silenceIsTaken = false
)

func bindAsLemond(_, _ string, _ syscall.RawConn) error { return nil }

// isAddressInUse includes the ports that Hyper-V reserves, which are refused as forbidden.
func isAddressInUse(err syscall.Errno) bool {
	return err == windows.WSAEADDRINUSE || err == windows.WSAEACCES
}

func writable(string) bool { return true }

func displayAdapters() (adapters []displayAdapter) {
	const displayClass = `SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}`
	class, err := registry.OpenKey(registry.LOCAL_MACHINE, displayClass, registry.ENUMERATE_SUB_KEYS)
	if err != nil {
		return nil
	}
	defer class.Close()
	devices, _ := class.ReadSubKeyNames(0)
	for _, device := range devices {
		if key, err := registry.OpenKey(class, device, registry.QUERY_VALUE); err == nil {
			name, _, _ := key.GetStringValue("DriverDesc")
			driver, _, _ := key.GetStringValue("DriverVersion")
			adapters = append(adapters, displayAdapter{name, driver})
			_ = key.Close()
		}
	}
	return adapters
}
