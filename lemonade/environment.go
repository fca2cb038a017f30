package lemonade

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"gaiad/internal/hardware"
	"gaiad/internal/outbound"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/version"
)

// environment is the daemon's own without GAIA's secrets, and with what the server exits without.
func (s *Server) environment(key string) ([]string, error) {
	env := secret.ForeignEnv(secret.ProviderKeys)
	if localOnly(s.paths) {
		env = secret.ForeignEnv()
	}
	env = outbound.SpareLoopback(append(env, outbound.SystemProxyVariables()...))
	getenv := func(name string) string { return valueIn(env, name) }
	set := func(name, value string) { env = append(secret.Without(env, name), name+"="+value) }

	set("LEMONADE_API_KEY", key)
	// Lemonade starts each llama-server without a key, so these keep it from the network and from web pages.
	env = secret.Without(env, "LLAMA_ARG_HOST")
	set("LLAMA_ARG_CORS_ORIGINS", "localhost")
	if runtime.GOOS != "windows" && getenv("HOME") == "" {
		set("HOME", cmp.Or(s.paths.User, s.paths.Root))
	}
	if runtime.GOOS == "linux" && !writable(cmp.Or(getenv("XDG_RUNTIME_DIR"), getenv("RUNTIME_DIRECTORY"))) {
		folder := s.inRoot("run") // emptied, as the server keeps a second copy of its log there
		if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700)); err != nil {
			return nil, err
		}
		set("XDG_RUNTIME_DIR", folder)
	}
	const coopmat = "GGML_VK_DISABLE_COOPMAT"
	for _, adapter := range hardware.Adapters() {
		if breaksCoopmat(adapter) && os.Getenv(coopmat) == "" {
			set(coopmat, "1")
		}
	}
	return env, nil
}

// runtimeLog is the second copy of its log that the server keeps on Linux, or "". child is nil unless we started it.
func runtimeLog(server proc.Process, child *exec.Cmd) string {
	const name = "lemonade-server.log"
	getenv, err := server.Getenv()
	if child != nil { // Linux can show an empty environment for a moment after an exec
		getenv, err = func(variable string) string { return valueIn(child.Env, variable) }, nil
	}
	switch {
	case err != nil || runtime.GOOS != "linux":
		return ""
	case getenv("XDG_RUNTIME_DIR") != "":
		return filepath.Join(getenv("XDG_RUNTIME_DIR"), "lemonade", name)
	case getenv("RUNTIME_DIRECTORY") != "":
		return filepath.Join(getenv("RUNTIME_DIRECTORY"), name)
	}
	return ""
}

func valueIn(environ []string, name string) string {
	for _, entry := range environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// breaksCoopmat reports whether GAIA turns Vulkan's cooperative matrices off for this Windows driver.
func breaksCoopmat(a hardware.Adapter) bool {
	affected := strings.Contains(a.Name, "8040S") || strings.Contains(a.Name, "8050S") || strings.Contains(a.Name, "8060S")
	return affected && strings.Contains(a.Name, "Radeon") && version.Valid(a.Driver) && version.Compare(a.Driver, "32.0.12078.30") <= 0
}
