package diagnostics

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/textfile"
	"gaiad/lemonade"
)

// secretsOf knows by value every secret that the home still has. The rest are known by their shape.
func secretsOf(paths home.Paths) *secret.Masker {
	m := new(secret.Masker)
	m.AddEnviron(os.Environ())
	for _, process := range daemonAndChildren(paths) {
		environ, _ := process.Environ() // the OS may hide it
		m.AddEnviron(environ)
	}
	if server, err := lemonade.Locate(paths); err == nil {
		m.Add(server.Key)
	}
	addStoredKeys(m, keyring.For(paths))
	servers := filepath.Join(paths.State, "mcp_servers.json")
	files := []string{
		paths.InHost("instance.json"), lemonade.StatePath(paths), lemonade.EnvFile(paths), paths.Config, servers,
		filepath.Join(paths.Root, "schedules.toml"), paths.InHost("gaiad-schedules.toml"), paths.InHost("gaiad-app-keys.json"),
	}
	// What a user hands to an agent or a tool may be a secret under any name.
	type program struct {
		Env map[string]string `toml:"env"`
	}
	var tools struct{ MCPServers map[string]program }
	_ = textfile.ReadJSON(servers, &tools)
	for _, tool := range tools.MCPServers {
		addValues(m, tool.Env)
	}
	own, _ := fs.Glob(os.DirFS(paths.Host), "agents.d/*.toml")
	for _, name := range own {
		var agent program
		text, _ := textfile.Read(paths.InHost(name))
		_ = textfile.ParseTOML(name, text, &agent)
		addValues(m, agent.Env)
		m.AddFound(string(text))
	}
	for _, path := range files {
		text, _ := textfile.Read(path)
		m.AddFound(string(text))
	}
	return m
}

// addStoredKeys gives up on a locked store, as a bundle is wanted most when something is wrong.
func addStoredKeys(m *secret.Masker, store keyring.Store) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, name := range []string{keyring.ServerKey, keyring.FireworksKey, keyring.GatewayKey} {
		stored, _ := store.Get(ctx, name)
		record, _ := keyring.ParseGateway(stored)
		m.Add(stored, record.Key)
	}
}

func addValues(m *secret.Masker, env map[string]string) {
	for name, value := range env {
		m.AddEnviron([]string{name + "=" + value})
		if !filepath.IsAbs(value) {
			m.Add(value)
		}
	}
}

// daemonAndChildren may have been started from another shell, with other secrets.
func daemonAndChildren(paths home.Paths) []proc.Process {
	record, _ := instance.Read(paths)
	daemon, err := proc.Find(record.PID)
	if err != nil || !daemon.IsDaemon() {
		return nil
	}
	table, _ := proc.Scan()
	return append(table.Descendants(daemon.Process), daemon.Process)
}
