package lemonade

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

const (
	fireworksKey  = "/daemon/v1/providers/fireworks/key"
	fireworksAuth = "/daemon/v1/providers/fireworks/authenticate"
	cloudAuth     = "POST /cloud/auth"
)

// wantNoFileWith requires that a secret is in none of the home's files, but for the stand-in's own.
func wantNoFileWith(s *harness.Scratch, secret string) {
	s.T.Helper()
	testkit.Check(s.T, filepath.WalkDir(s.Paths.User, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && (entry.Name() == "cache" || entry.Name() == "dist") {
			return fs.SkipDir
		}
		if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
			s.T.Errorf("%s holds a secret", path)
		}
		return nil
	}))
}

func TestKeysAreSharedWithPythonAndHandedBackAtEachStart(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	long := strings.Repeat("é", 1024) + "tail"
	header := fmt.Sprintf("\x00gaia-chunked\x002:%08x", crc32.ChecksumIEEE([]byte(long)))
	store.Set("secret:gateway:amd#0", strings.TrimSuffix(long, "tail"))
	store.Set("secret:gateway:amd#1", "tail")
	store.Set("secret:gateway:amd", header)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"amd": long, "fireworks": "fw-secret"}})
	s.Must("lemonade", "start")
	server.Await(cloudAuth, 1)
	s.Call("POST", "/daemon/v1/gateway/authenticate", "").Want(200).WantFields("authenticated", "true")
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "false")
	testkit.Equal(t, "keys given", server.Count(cloudAuth), 1)

	s.Call("POST", fireworksKey, `{"key":" fw-secret\n"}`).Want(200).WantFields("remembered", "true")
	testkit.Equal(t, "what Python reads", store.Get("secret:fireworks_api_key"), "fw-secret")
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "true")
	s.Must("lemonade", "stop")
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "true")
	testkit.Equal(t, "keys given after a restart", server.Count(cloudAuth), 4)

	s.Call("DELETE", "/daemon/v1/gateway/token", "").Want(200).WantFields("removed", "true")
	s.Call("DELETE", "/host/v1/providers/amd/key", "").Want(200).WantFields("removed", "false")
	testkit.Equal(t, "a piece after the removal", store.Get("secret:gateway:amd#1"), "")
	s.Call("POST", "/daemon/v1/gateway/authenticate", "").Want(200).WantFields("authenticated", "false")
	s.Call("POST", "/daemon/v1/gateway/token", `{"token":"`+long+`"}`).Want(200)
	record := `{"key":"` + long + `","base_url":"https://amd.invalid/v1"}`
	testkit.Equal(t, "the header that Python reads", store.Get("secret:gateway:amd"), fmt.Sprintf("gaia-chunked-v2:2:%08x", crc32.ChecksumIEEE([]byte(record))))
	testkit.Equal(t, "the pieces that Python reads", store.Get("secret:gateway:amd#0")+store.Get("secret:gateway:amd#1"), record)

	api := s.Client()
	removed, err := api.ForgetKey(t.Context(), "fireworks")
	testkit.Equal(t, "removed", fmt.Sprint(removed, err), "true <nil>")
	testkit.Check(t, api.RememberKey(t.Context(), "fireworks", "fw-secret-expired"))
	works, err := api.AuthenticateProvider(t.Context(), "fireworks")
	testkit.Equal(t, "an expired key works", fmt.Sprint(works, err), "false <nil>")

	store.Lock()
	s.Call("POST", fireworksKey, `{"key":"fw-secret"}`).Want(503, "locked", "LEMONADE_FIREWORKS_API_KEY")
	wantNoFileWith(s, "fw-secret")
}

func TestKeysFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{
		Providers: map[string]string{"fireworks": "fw-secret"}, NewHome: true, Hold: []script.Step{script.Start},
	})
	s.Start()
	testkit.Eventually(t, "Lemonade is starting", func() bool { return testkit.Exists(lemonade.StatePath(s.Paths)) })
	set := s.Command("models", "key", "set", "fireworks")
	set.Stdin = strings.NewReader("fw-secret\r\n")
	running := s.Begin(set)
	running.AwaitOutput("Stored", 1)
	server.LetGo()
	testkit.Equal(t, "the result", running.Wait(), harness.Result{Stdout: "Stored the key of fireworks\n"})
	testkit.Equal(t, "what Python reads", store.Get("secret:fireworks_api_key"), "fw-secret")
	server.Await(cloudAuth, 1)
	testkit.Contains(t, s.Must("models", "key", "rm", "fireworks"), "Removed")
	testkit.Equal(t, "what is left", store.Get("secret:fireworks_api_key"), "")
	wantNoFileWith(s, "fw-secret")
}

func TestKeysUnderFormerNamesKeepWorking(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	store.Set("fireworks_api_key", "fw-secret")
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
	s.Must("lemonade", "start")
	server.Await(cloudAuth, 1)
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "true")
	testkit.Equal(t, "what Python reads", store.Get("secret:fireworks_api_key"), "fw-secret")
	testkit.Equal(t, "the former item", store.Get("fireworks_api_key"), "")
}

func TestKeysOfTheGatewayGoToOneAddress(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const name, token, authenticate = "secret:gateway:amd", "/daemon/v1/gateway/token", "/daemon/v1/gateway/authenticate"
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	s.Start()
	s.Call("POST", token, `{"token":"gw-secret"}`).Want(200)
	testkit.Equal(t, "a new key with no address known", store.Get(name), `{"key":"gw-secret","base_url":"https://llm-api.amd.com/Unified/v1"}`)
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "gateway.json"), "\ufeff"+`{"base_url": "https://saved.invalid/v1/"}`)
	s.Call("POST", token, `{"token":"gw-secret"}`).Want(200)
	testkit.Equal(t, "a new key with a saved address", store.Get(name), `{"key":"gw-secret","base_url":"https://saved.invalid/v1"}`)

	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"amd": "gw-secret"}, ProviderURL: "https://amd.invalid/v1/"})
	s.Call("POST", authenticate, "").Want(503, "saved.invalid", "amd.invalid")
	for _, other := range []string{"http://amd.invalid/v1", "https://amd.invalid:8443/v1", "https://amd.invalid/v2"} {
		store.Set(name, `{"key": "gw-secret", "base_url": "`+other+`"}`)
		s.Call("POST", authenticate, "").Want(503, "would send it to")
	}
	store.Set(name, `{"key": "gw-secret"}`)
	s.Call("POST", authenticate, "").Want(503, "lacks its key or its address")
	testkit.Equal(t, "keys given", server.Count(cloudAuth), 0)

	store.Set(name, "gw-secret")
	s.Call("POST", authenticate, "").Want(200).WantFields("authenticated", "true")
	testkit.Equal(t, "a bare key after its first use", store.Get(name), `{"key":"gw-secret","base_url":"https://amd.invalid/v1"}`)
	s.Must("lemonade", "stop")
	s.Call("POST", authenticate, "").Want(200).WantFields("authenticated", "true")

	site := filepath.Join(s.Dir, "site")
	testkit.WriteGAIA(t, site, "0.26.0", "2026.44.1", "")
	s.Must("stop")
	s.Setenv("PYTHONPATH=" + site)
	store.Set(name, "gw-secret")
	s.Start()
	s.Call("POST", authenticate, "").Want(200).WantFields("authenticated", "true")
	testkit.Equal(t, "a used key beside an earlier GAIA", store.Get(name), "gw-secret")
	s.Call("POST", token, `{"token":"gw-secret-2"}`).Want(200)
	testkit.Equal(t, "a new key beside an earlier GAIA", store.Get(name), "gw-secret-2")
	wantNoFileWith(s, "gw-secret")
}

func TestKeysInAVaultAreSharedWithPython(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	s.Setenv("GAIA_VAULT_FILE=~/elsewhere/vault.enc")
	store.Set("vault-master-key", strings.Repeat("5a", 32))
	path := testkit.WriteFile(t, filepath.Join(s.Paths.User, "elsewhere", "vault.enc"), "")
	store.SealVault(path, `{"entries":{"secret:fireworks_api_key":"fw-secret"},"v":1}`)
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
	s.Start()
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "true")

	s.Call("POST", fireworksKey, `{"key":"fw-secret-2"}`).Want(200)
	testkit.Equal(t, "what Python reads", store.OpenVault(path), `{"entries":{"secret:fireworks_api_key":"fw-secret-2"},"v":1}`)
	wantNoFileWith(s, "fw-secret")
	s.Call("DELETE", fireworksKey, "").Want(200).WantFields("removed", "true")
	testkit.Equal(t, "the vault exists", testkit.Exists(path), false)
	testkit.Equal(t, "its key", store.Get("vault-master-key"), "")
}

func TestKeysAreMaskedInDiagnostics(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	store := s.PrivateKeyring()
	store.Set("secret:lemonade_api_key", "first plain words")
	store.Set("secret:fireworks_api_key", "second plain words")
	store.Set("secret:gateway:amd", `{"key": "third plain words", "base_url": "https://amd.invalid"}`)
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "gaia.log"), "saw first plain words, second plain words, third plain words, other plain words\n")
	testkit.Contains(t, s.Diagnostics()["gaia.log"], "saw [hidden], [hidden], [hidden], other plain words")
}

func TestKeysStayAwayFromExternalServersAndUnderALocalPolicy(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.PrivateKeyring().Set("secret:fireworks_api_key", "fw-secret")
	providers := script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}}
	own, external := s.InstallLemonade(harness.PinnedLemonade).Set(providers), s.ExternalLemonade("").Set(providers)
	s.Must("config", "set", "network_policy", "local_ai_only")
	s.Must("lemonade", "start")
	s.Call("POST", fireworksAuth, "").Want(409, "network_policy")
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "policy.json"), "{")
	s.Call("POST", fireworksAuth, "").Want(409, "policy.json")
	testkit.Equal(t, "keys given under the policy", own.Count(cloudAuth), 0)
	testkit.Check(t, os.Remove(filepath.Join(s.Paths.Root, "policy.json")))
	s.Call("POST", "/daemon/v1/gateway/authenticate", "").Want(200).WantFields("authenticated", "false") // not registered

	s.Must("config", "set", "lemonade_base_url", external.Endpoint().BaseURL)
	s.Must("config", "set", "lemonade_mode", "external")
	s.Call("POST", fireworksAuth, "").Want(503, "external server", "LEMONADE_FIREWORKS_API_KEY")
	testkit.Equal(t, "keys given to the external server", external.Count(cloudAuth), 0)
	external.Call("POST", "/cloud/auth", `{"provider":"fireworks","api_key":"fw-secret"}`).Want(200)
	s.Call("POST", fireworksAuth, "").Want(200).WantFields("authenticated", "true")
}

func TestKeysOfAnExternalServerGoToThatServerAlone(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	store, first, second := s.PrivateKeyring(), s.ExternalLemonade("studio-secret"), s.ExternalLemonade("")
	s.InstallAgent("gaia")
	save := []string{"init", "--skip-models", "--lemonade-url", first.Endpoint().BaseURL, "--api-key-stdin"}
	testkit.Contains(t, s.RunWithInput("wrong", save...).Stderr, "wants a key")
	testkit.Equal(t, "exit code", s.RunWithInput("\ufeffstudio-secret\r\n", save...).Code, 0)
	testkit.Equal(t, "what Python reads", store.Get("secret:lemonade_api_key"), "studio-secret")
	s.Must("init", "--skip-models")
	s.Start()
	s.Call("GET", "/daemon/v1/lemonade/target", "").Want(200).WantFields("api_key", `"studio-secret"`)
	store.Lock()
	s.Call("GET", "/daemon/v1/lemonade/target", "").Want(409, "locked")

	testkit.Contains(t, s.Run("config", "set", "lemonade_base_url", second.Endpoint().BaseURL).Stderr, "previous server")
	s.Setenv("GAIA_LEMONADE_EMBEDDED=1", "LEMONADE_API_KEY=key-of-the-embedded-server")
	s.Must("init", "--skip-models")
	testkit.Equal(t, "the key that the second server got", second.Seen("GET /system-info")[0].Key, "")
	wantNoFileWith(s, "studio-secret")
}

func TestKeysWithoutAStoreOrWithBadInput(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	s.Call("POST", fireworksKey, `{"key":"fw-secret"}`).Want(503, "credential store", "LEMONADE_FIREWORKS_API_KEY")
	s.Call("POST", "/daemon/v1/gateway/token", `{"token":"fw-secret"}`).Want(503, "LEMONADE_AMD_API_KEY")
	s.Call("DELETE", fireworksKey, "").Want(503)
	s.Call("POST", fireworksAuth, "").Want(503)
	for _, body := range []string{"", `{"key":" "}`, `{"key":7}`, `{"key":"a\nb"}`, `{"token":"x"}`, `{"key":"` + strings.Repeat("x", 8193) + `"}`} {
		s.Call("POST", fireworksKey, body).Want(422)
	}
	for _, route := range []string{"POST key", "DELETE key", "POST authenticate"} {
		method, last, _ := strings.Cut(route, " ")
		s.Call(method, "/daemon/v1/providers/acme/"+last, `{"key":"x"}`).Want(404, "amd or fireworks")
		harness.Send(t, harness.NewRequest(t, method, record.URL()+"/daemon/v1/providers/amd/"+last, "", "")).Want(401)
	}
	wantNoFileWith(s, "fw-secret")
}

func TestKeysDoNotHoldUpAnEnsure(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	t.Run("Lemonade gets its key once the store answers", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		store := s.PrivateKeyring()
		store.Set("secret:fireworks_api_key", "fw-secret")
		server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
		resume := store.Stall()
		s.Must("lemonade", "start")
		resume()
		if log := s.Log(); strings.Contains(log, "key.withheld") {
			t.Fatalf("the reply waited until the store was given up:\n%s", log)
		}
		server.Await(cloudAuth, 1)
	})
	t.Run("an agent gets its token once the store answers", func(t *testing.T) {
		t.Parallel()
		m := harness.NewMailbox(t, 3599)
		m.Grant(harness.GoogleGrant)
		m.Start()
		resume := m.Store.Stall()
		m.Email.Ensure()
		resume()
		if log := m.Log(); strings.Contains(log, "connection.failed") {
			t.Fatalf("the reply waited until the store was given up:\n%s", log)
		}
		m.AwaitCall("google", "POST")
	})
}
