package outbound

import "golang.org/x/sys/windows/registry"

func readSystem() systemProxy {
	return readRegistry(`Software\Microsoft\Windows\CurrentVersion\Internet Settings`)
}

func readRegistry(path string) systemProxy {
	key, err := registry.OpenKey(registry.CURRENT_USER, path, registry.QUERY_VALUE)
	if err != nil {
		return systemProxy{}
	}
	defer key.Close()
	if enabled, _, _ := key.GetIntegerValue("ProxyEnable"); enabled == 0 {
		return systemProxy{}
	}
	server, _, _ := key.GetStringValue("ProxyServer")
	override, _, _ := key.GetStringValue("ProxyOverride")
	return parseWindows(server, override)
}
