package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gaiad/internal/testkit"
)

// SecretService is a real GNOME Keyring on a session bus of its own, seen through the Python
// library that GAIA uses.
type SecretService struct {
	s      *Scratch
	env    []string
	python string
}

// busConfig names no service folders, so the bus can start nothing, such as a password dialog.
const busConfig = `<busconfig><type>session</type><listen>unix:dir=DIR</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// PrivateKeyring gives the commands that follow an empty, unlocked credential store.
func (s *Scratch) PrivateKeyring() *SecretService {
	s.T.Helper()
	OnlyOn(s.T, "only a Secret Service can be run privately", "linux")
	session := NeedTool(s.T, "dbus-run-session", "apt-get install dbus")
	NeedTool(s.T, "gnome-keyring-daemon", "apt-get install gnome-keyring")
	python := filepath.Join(filepath.Dir(NeedTool(s.T, "keyring", "apt-get install python3-keyring")), "python3")
	dir, err := os.MkdirTemp("", "bus") // a socket's path must be short
	testkit.Check(s.T, err)
	s.T.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := testkit.WriteFile(s.T, filepath.Join(dir, "bus.conf"), strings.Replace(busConfig, "DIR", dir, 1))

	k := &SecretService{s: s, python: python, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "XDG_RUNTIME_DIR=" + dir, "PYTHONUTF8=1"}}
	cmd := exec.Command(session, "--config-file", config, "--", "sh", "-c",
		`echo "$DBUS_SESSION_BUS_ADDRESS"; exec gnome-keyring-daemon --foreground --unlock --components=secrets`)
	cmd.Env, cmd.Stdin = k.env, strings.NewReader("password")
	bus := s.Begin(cmd)
	s.T.Cleanup(func() {
		s.killTree(bus.Process)
		bus.Wait()
	})
	testkit.Eventually(s.T, "the bus has an address", func() bool { return strings.Contains(bus.Stdout.String(), "\n") })
	address, _, _ := strings.Cut(bus.Stdout.String(), "\n")
	k.env = append(k.env, "DBUS_SESSION_BUS_ADDRESS="+address, "PYTHON_KEYRING_BACKEND=keyring.backends.SecretService.Keyring")
	testkit.Eventually(s.T, "the keyring answers", func() bool {
		return strings.Contains(k.ask("ReadAlias", "string:default").Stdout, "/collection/")
	})
	s.Setenv("DBUS_SESSION_BUS_ADDRESS="+address, "PYTHON_KEYRING_BACKEND=",
		"GAIA_PYTHON="+filepath.Join(dir, "none")) // a GAIA on the PATH would change what is written
	return k
}

func (k *SecretService) tool(input, program string, args ...string) Result {
	k.s.T.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdin = k.env, strings.NewReader(input)
	return k.s.Begin(cmd).Wait()
}

func (k *SecretService) ask(method, argument string) Result {
	return k.tool("", "dbus-send", "--session", "--print-reply", "--dest=org.freedesktop.secrets", "/org/freedesktop/secrets",
		"org.freedesktop.Secret.Service."+method, argument)
}

func (k *SecretService) RunPython(input, statement, name string) string {
	k.s.T.Helper()
	got := k.tool(input, k.python, "-c", "import keyring, sys; item = 'gaia.connections', sys.argv[1]; "+statement, name)
	testkit.Equal(k.s.T, "Python's errors", got.Stderr, "")
	return got.Stdout
}

// Get returns one item as it is stored, or "" if there is none.
func (k *SecretService) Get(name string) string {
	k.s.T.Helper()
	return k.RunPython("", "print(keyring.get_password(*item) or '', end='')", name)
}

// Set stores one item, without splitting it.
func (k *SecretService) Set(name, value string) {
	k.s.T.Helper()
	k.RunPython(value, "keyring.set_password(*item, sys.stdin.read())", name)
}

// withVault runs a statement with the vault's cipher, from the library that Python's keyring needs too.
func (k *SecretService) withVault(input, statement, path string) string {
	k.s.T.Helper()
	return k.RunPython(input, "import os, pathlib; from cryptography.hazmat.primitives.ciphers.aead import AESGCM; "+
		"cipher = AESGCM(bytes.fromhex(keyring.get_password(item[0], 'vault-master-key'))); "+
		"file, label = pathlib.Path(sys.argv[1]), b'gaia.connections:vault:v1'; "+statement, path)
}

func (k *SecretService) SealVault(path, text string) {
	k.s.T.Helper()
	k.withVault(text, `nonce = os.urandom(12); file.write_bytes(b'GAIAV1\x01' + nonce + cipher.encrypt(nonce, sys.stdin.buffer.read(), label))`, path)
}

func (k *SecretService) OpenVault(path string) string {
	k.s.T.Helper()
	return k.withVault("", "raw = file.read_bytes(); print(cipher.decrypt(raw[7:19], raw[19:], label).decode(), end='')", path)
}

// Lock locks the keyring for good: nobody can be asked for its password.
func (k *SecretService) Lock() {
	k.s.T.Helper()
	testkit.Contains(k.s.T, k.ask("Lock", "array:objpath:/org/freedesktop/secrets/collection/login").Stdout, "/collection/login")
}

// Stall makes every call wait, as one does behind a password dialog, until resume is called.
func (k *SecretService) Stall() (resume func()) {
	k.s.T.Helper()
	owner := k.tool("", "dbus-send", "--session", "--print-reply=literal", "--dest=org.freedesktop.DBus", "/",
		"org.freedesktop.DBus.GetConnectionUnixProcessID", "string:org.freedesktop.secrets").Stdout
	pid := Parse[int](k.s.T, strings.TrimPrefix(strings.TrimSpace(owner), "uint32"))
	return Freeze(k.s.T, k.s.Process(pid))
}
