package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// secretService is a real GNOME Keyring on a session bus of its own, seen through the Python
// library that GAIA uses.
type secretService struct {
	s      *scratch
	env    []string
	python string
}

// busConfig names no service folders, so the bus can start nothing, such as a password dialog.
const busConfig = `<busconfig><type>session</type><listen>unix:dir=DIR</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// privateKeyring gives the commands that follow an empty, unlocked credential store.
func (s *scratch) privateKeyring() *secretService {
	s.t.Helper()
	onlyOn(s.t, "only a Secret Service can be run privately", "linux")
	session := needTool(s.t, "dbus-run-session", "apt-get install dbus")
	needTool(s.t, "gnome-keyring-daemon", "apt-get install gnome-keyring")
	python := filepath.Join(filepath.Dir(needTool(s.t, "keyring", "apt-get install python3-keyring")), "python3")
	dir, err := os.MkdirTemp("", "bus") // a socket's path must be short
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := testkit.WriteFile(s.t, filepath.Join(dir, "bus.conf"), strings.Replace(busConfig, "DIR", dir, 1))

	k := &secretService{s: s, python: python, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "XDG_RUNTIME_DIR=" + dir, "PYTHONUTF8=1"}}
	cmd := exec.Command(session, "--config-file", config, "--", "sh", "-c",
		`echo "$DBUS_SESSION_BUS_ADDRESS"; exec gnome-keyring-daemon --foreground --unlock --components=secrets`)
	cmd.Env, cmd.Stdin = k.env, strings.NewReader("password")
	bus := s.begin(cmd)
	s.t.Cleanup(func() {
		table, _ := proc.Scan()
		_ = proc.Stop(0, table.Descendants(bus.process)...)
		bus.wait()
	})
	testkit.Eventually(s.t, "the bus has an address", func() bool { return strings.Contains(bus.stdout.String(), "\n") })
	address, _, _ := strings.Cut(bus.stdout.String(), "\n")
	k.env = append(k.env, "DBUS_SESSION_BUS_ADDRESS="+address, "PYTHON_KEYRING_BACKEND=keyring.backends.SecretService.Keyring")
	testkit.Eventually(s.t, "the keyring answers", func() bool {
		return strings.Contains(k.ask("ReadAlias", "string:default").stdout, "/collection/")
	})
	s.setenv("DBUS_SESSION_BUS_ADDRESS="+address, "PYTHON_KEYRING_BACKEND=",
		"GAIA_PYTHON="+filepath.Join(dir, "none")) // a GAIA on the PATH would change what is written
	return k
}

func (k *secretService) tool(input, program string, args ...string) result {
	k.s.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdin = k.env, strings.NewReader(input)
	return k.s.begin(cmd).wait()
}

func (k *secretService) ask(method, argument string) result {
	return k.tool("", "dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.secrets", "/org/freedesktop/secrets",
		"org.freedesktop.Secret.Service."+method, argument)
}

func (k *secretService) runPython(input, statement, name string) string {
	k.s.t.Helper()
	got := k.tool(input, k.python, "-c", "import keyring, sys; item = 'gaia.connections', sys.argv[1]; "+statement, name)
	testkit.Equal(k.s.t, "Python's errors", got.stderr, "")
	return got.stdout
}

// get returns one item as it is stored, or "" if there is none.
func (k *secretService) get(name string) string {
	k.s.t.Helper()
	return k.runPython("", "print(keyring.get_password(*item) or '', end='')", name)
}

// set stores one item, without splitting it.
func (k *secretService) set(name, value string) {
	k.s.t.Helper()
	k.runPython(value, "keyring.set_password(*item, sys.stdin.read())", name)
}

// withVault runs a statement with the vault's cipher, from the library that Python's keyring needs too.
func (k *secretService) withVault(input, statement, path string) string {
	k.s.t.Helper()
	return k.runPython(input, "import os, pathlib; from cryptography.hazmat.primitives.ciphers.aead import AESGCM; "+
		"cipher = AESGCM(bytes.fromhex(keyring.get_password(item[0], 'vault-master-key'))); "+
		"file, label = pathlib.Path(sys.argv[1]), b'gaia.connections:vault:v1'; "+statement, path)
}

func (k *secretService) sealVault(path, text string) {
	k.s.t.Helper()
	k.withVault(text, `nonce = os.urandom(12); file.write_bytes(b'GAIAV1\x01' + nonce + cipher.encrypt(nonce, sys.stdin.buffer.read(), label))`, path)
}

func (k *secretService) openVault(path string) string {
	k.s.t.Helper()
	return k.withVault("", "raw = file.read_bytes(); print(cipher.decrypt(raw[7:19], raw[19:], label).decode(), end='')", path)
}

// lock locks the keyring for good: nobody can be asked for its password.
func (k *secretService) lock() {
	k.s.t.Helper()
	testkit.Contains(k.s.t, k.ask("Lock", "array:objpath:/org/freedesktop/secrets/collection/login").stdout, "/collection/login")
}

// stall makes every call wait, as one does behind a password dialog, until resume is called.
func (k *secretService) stall() (resume func()) {
	k.s.t.Helper()
	owner := k.tool("", "dbus-send", "--session", "--print-reply=literal", "--dest=org.freedesktop.DBus", "/",
		"org.freedesktop.DBus.GetConnectionUnixProcessID", "string:org.freedesktop.secrets").stdout
	pid := parse[int](k.s.t, strings.TrimPrefix(strings.TrimSpace(owner), "uint32"))
	return freeze(k.s.t, k.s.process(pid))
}
