package hardware

import "golang.org/x/sys/windows/registry"

// Adapters lists the display adapters.
func Adapters() (adapters []Adapter) {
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
			memory, _, _ := key.GetIntegerValue("HardwareInformation.qwMemorySize")
			adapters = append(adapters, Adapter{name, driver, memory})
			_ = key.Close()
		}
	}
	return adapters
}
