package models

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// networkScenario runs in a network namespace of its own, and joins a second one to it, as a container would be.
const networkScenario = `
gaiad=$0 files=$1 instance=$2
ip link set lo up
unshare -n sleep 600 >/dev/null 2>&1 & other=$!
trap 'kill $other; "$gaiad" stop >/dev/null' EXIT
while [ "$(readlink /proc/$other/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
ip link add near type veth peer name far netns $other
ip addr add 192.0.2.1/24 dev near; ip link set near up
nsenter -t $other -n sh -ec 'ip addr add 192.0.2.2/24 dev far; ip link set far up'

status() { curl -q -s --noproxy '*' -o "$files/body" -w '%{http_code}' "$@" || true; }
outside() { nsenter -t $other -n curl -q -s --noproxy '*' -o "$files/body" -w '%{http_code}' "$@" || true; }
chat='{"model":"tiny-a","messages":[]}' url=192.0.2.1:13310

"$gaiad" openai enable >/dev/null
key="Authorization: Bearer $("$gaiad" openai key create container)"
echo "unasked $(outside $url/v1/models -H "$key")"
"$gaiad" openai enable --listen 192.0.2.1 2>&1
echo "with a key $(outside $url/v1/chat/completions -H "$key" -d "$chat") $(grep -o 'Hello from model A' "$files/body")"
echo "without $(outside $url/v1/chat/completions -d "$chat") $(outside $url/health)"
control=$(sed -n 's/.*"port": *\([0-9]*\).*/\1/p' "$instance")
echo "control plane $(status 127.0.0.1:$control/host/v1/status) $(outside 192.0.2.1:$control/host/v1/status) $(outside $url/host/v1/status -H "$key")"
"$gaiad" openai enable --listen 192.0.2.9 2>&1 || true
echo "after a failure $(outside $url/health -H "$key") $(status 127.0.0.1:13310/health)"

"$gaiad" openai enable --listen 0.0.0.0 --tls-cert "$files/cert.pem" --tls-key "$files/key.pem" 2>&1 | sed 's/^/secure: /'
"$gaiad" restart >/dev/null
echo "TLS $(outside https://$url/v1/models --cacert "$files/cert.pem" -H "$key") $(outside $url/v1/models -H "$key") $(status 127.0.0.1:13310/health)"
"$gaiad" openai enable --listen 127.0.0.1 >/dev/null
echo "closed again $(outside $url/health) $(status 127.0.0.1:13310/health)"
`

func writeCertificate(t *testing.T, dir string, address net.IP) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{address}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	testkit.Check(t, err)
	testkit.WriteFile(t, filepath.Join(dir, "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	testkit.WriteFile(t, filepath.Join(dir, "key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestOpenAIPortFromAnotherNetworkNamespace(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it uses network namespaces", "linux")
	unshare, ip := harness.NeedTool(t, "unshare", "install util-linux"), harness.NeedTool(t, "ip", "install iproute2")
	harness.NeedTool(t, "curl", "install curl")
	if output, err := exec.Command(unshare, "-rn", ip, "link", "add", "type", "veth").CombinedOutput(); err != nil {
		t.Skipf("cannot make a network here: %v: %s", err, output)
	}
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	writeCertificate(t, s.Dir, net.IPv4(192, 0, 2, 1))
	got := s.Begin(s.CommandOf(unshare, "-rn", "sh", "-ec", networkScenario, s.Program, s.Dir, s.Paths.InHost("instance.json"))).Wait()
	testkit.Contains(t, got.Stdout+got.Stderr,
		"unasked 000", "reach it at http://192.0.2.1:13310/v1", "Warning: the port is open on 192.0.2.1:13310 without TLS",
		"with a key 200 Hello from model A", "without 401 401", "control plane 401 000 404",
		"check that this machine has the address 192.0.2.9", "after a failure 200 200",
		"https://THIS-MACHINE:13310/v1\nTLS 200 400 200", "closed again 000 200")
}
