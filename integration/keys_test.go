package integration

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const (
	fireworksKey  = "/daemon/v1/providers/fireworks/key"
	fireworksAuth = "/daemon/v1/providers/fireworks/authenticate"
	cloudAuth     = "POST /cloud/auth"
)

// wantNoFileWith requires that a secret is in none of the home's files, but for the stand-in's own.
func (s *scratch) wantNoFileWith(secret string) {
	s.t.Helper()
	testkit.Check(s.t, filepath.WalkDir(s.paths.User, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && (entry.Name() == "cache" || entry.Name() == "dist") {
			return fs.SkipDir
		}
		if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
			s.t.Errorf("%s holds a secret", path)
		}
		return nil
	}))
}

func TestKeysAreSharedWithPythonAndHandedBackAtEachStart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	store := s.privateKeyring()
	long := strings.Repeat("é", 1024) + "tail"
	header := fmt.Sprintf("\x00gaia-chunked\x002:%08x", crc32.ChecksumIEEE([]byte(long)))
	store.set("secret:gateway:amd#0", strings.TrimSuffix(long, "tail"))
	store.set("secret:gateway:amd#1", "tail")
	store.set("secret:gateway:amd", header)
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Providers: map[string]string{"amd": long, "fireworks": "fw-secret"}})
	s.must("lemonade", "start")
	server.await(cloudAuth, 1)
	s.call("POST", "/daemon/v1/gateway/authenticate", "").want(200).wantFields("authenticated", "true")
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "false")
	testkit.Equal(t, "keys given", server.count(cloudAuth), 1)

	s.call("POST", fireworksKey, `{"key":" fw-secret\n"}`).want(200).wantFields("remembered", "true")
	testkit.Equal(t, "what Python reads", store.get("secret:fireworks_api_key"), "fw-secret")
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "true")
	s.must("lemonade", "stop")
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "true")
	testkit.Equal(t, "keys given after a restart", server.count(cloudAuth), 4)

	s.call("DELETE", "/daemon/v1/gateway/token", "").want(200).wantFields("removed", "true")
	s.call("DELETE", "/host/v1/providers/amd/key", "").want(200).wantFields("removed", "false")
	testkit.Equal(t, "a piece after the removal", store.get("secret:gateway:amd#1"), "")
	s.call("POST", "/daemon/v1/gateway/authenticate", "").want(200).wantFields("authenticated", "false")
	s.call("POST", "/daemon/v1/gateway/token", `{"token":"`+long+`"}`).want(200)
	record := `{"key":"` + long + `","base_url":"https://amd.invalid/v1"}`
	testkit.Equal(t, "the header that Python reads", store.get("secret:gateway:amd"), fmt.Sprintf("gaia-chunked-v2:2:%08x", crc32.ChecksumIEEE([]byte(record))))
	testkit.Equal(t, "the pieces that Python reads", store.get("secret:gateway:amd#0")+store.get("secret:gateway:amd#1"), record)

	api := s.client()
	removed, err := api.ForgetKey(t.Context(), "fireworks")
	testkit.Equal(t, "removed", fmt.Sprint(removed, err), "true <nil>")
	testkit.Check(t, api.RememberKey(t.Context(), "fireworks", "fw-secret-expired"))
	works, err := api.AuthenticateProvider(t.Context(), "fireworks")
	testkit.Equal(t, "an expired key works", fmt.Sprint(works, err), "false <nil>")

	store.lock()
	s.call("POST", fireworksKey, `{"key":"fw-secret"}`).want(503, "locked", "LEMONADE_FIREWORKS_API_KEY")
	s.wantNoFileWith("fw-secret")
}

func TestKeysUnderFormerNamesKeepWorking(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	store := s.privateKeyring()
	store.set("fireworks_api_key", "fw-secret")
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
	s.must("lemonade", "start")
	server.await(cloudAuth, 1)
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "true")
	testkit.Equal(t, "what Python reads", store.get("secret:fireworks_api_key"), "fw-secret")
	testkit.Equal(t, "the former item", store.get("fireworks_api_key"), "")
}

func TestKeysOfTheGatewayGoToOneAddress(t *testing.T) {
	t.Parallel()
	const name, token, authenticate = "secret:gateway:amd", "/daemon/v1/gateway/token", "/daemon/v1/gateway/authenticate"
	s := newScratch(t)
	store := s.privateKeyring()
	s.start()
	s.call("POST", token, `{"token":"gw-secret"}`).want(200)
	testkit.Equal(t, "a new key with no address known", store.get(name), `{"key":"gw-secret","base_url":"https://llm-api.amd.com/Unified/v1"}`)
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "gateway.json"), "\ufeff"+`{"base_url": "https://saved.invalid/v1/"}`)
	s.call("POST", token, `{"token":"gw-secret"}`).want(200)
	testkit.Equal(t, "a new key with a saved address", store.get(name), `{"key":"gw-secret","base_url":"https://saved.invalid/v1"}`)

	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Providers: map[string]string{"amd": "gw-secret"}, ProviderURL: "https://amd.invalid/v1/"})
	s.call("POST", authenticate, "").want(503, "saved.invalid", "amd.invalid")
	for _, other := range []string{"http://amd.invalid/v1", "https://amd.invalid:8443/v1", "https://amd.invalid/v2"} {
		store.set(name, `{"key": "gw-secret", "base_url": "`+other+`"}`)
		s.call("POST", authenticate, "").want(503, "would send it to")
	}
	store.set(name, `{"key": "gw-secret"}`)
	s.call("POST", authenticate, "").want(503, "lacks its key or its address")
	testkit.Equal(t, "keys given", server.count(cloudAuth), 0)

	store.set(name, "gw-secret")
	s.call("POST", authenticate, "").want(200).wantFields("authenticated", "true")
	testkit.Equal(t, "a bare key after its first use", store.get(name), `{"key":"gw-secret","base_url":"https://amd.invalid/v1"}`)
	s.must("lemonade", "stop")
	s.call("POST", authenticate, "").want(200).wantFields("authenticated", "true")

	site := filepath.Join(s.dir, "site")
	testkit.WriteGAIA(t, site, "0.26.0", "2026.44.1", "")
	s.must("stop")
	s.setenv("PYTHONPATH=" + site)
	store.set(name, "gw-secret")
	s.start()
	s.call("POST", authenticate, "").want(200).wantFields("authenticated", "true")
	testkit.Equal(t, "a used key beside an earlier GAIA", store.get(name), "gw-secret")
	s.call("POST", token, `{"token":"gw-secret-2"}`).want(200)
	testkit.Equal(t, "a new key beside an earlier GAIA", store.get(name), "gw-secret-2")
	s.wantNoFileWith("gw-secret")
}

func TestKeysInAVaultAreSharedWithPython(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	store := s.privateKeyring()
	s.setenv("GAIA_VAULT_FILE=~/elsewhere/vault.enc")
	store.set("vault-master-key", strings.Repeat("5a", 32))
	path := testkit.WriteFile(t, filepath.Join(s.paths.User, "elsewhere", "vault.enc"), "")
	store.sealVault(path, `{"entries":{"secret:fireworks_api_key":"fw-secret"},"v":1}`)
	s.installLemonade(pinnedLemonade).set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
	s.start()
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "true")

	s.call("POST", fireworksKey, `{"key":"fw-secret-2"}`).want(200)
	testkit.Equal(t, "what Python reads", store.openVault(path), `{"entries":{"secret:fireworks_api_key":"fw-secret-2"},"v":1}`)
	s.wantNoFileWith("fw-secret")
	s.call("DELETE", fireworksKey, "").want(200).wantFields("removed", "true")
	testkit.Equal(t, "the vault exists", testkit.Exists(path), false)
	testkit.Equal(t, "its key", store.get("vault-master-key"), "")
}

func TestKeysAreMaskedInDiagnostics(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	store := s.privateKeyring()
	store.set("secret:lemonade_api_key", "first plain words")
	store.set("secret:fireworks_api_key", "second plain words")
	store.set("secret:gateway:amd", `{"key": "third plain words", "base_url": "https://amd.invalid"}`)
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "gaia.log"), "saw first plain words, second plain words, third plain words, other plain words\n")
	testkit.Contains(t, s.diagnostics()["gaia.log"], "saw [hidden], [hidden], [hidden], other plain words")
}

func TestKeysStayAwayFromExternalServersAndUnderALocalPolicy(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.privateKeyring().set("secret:fireworks_api_key", "fw-secret")
	providers := script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}}
	own, external := s.installLemonade(pinnedLemonade).set(providers), s.externalLemonade("").set(providers)
	s.must("config", "set", "network_policy", "local_ai_only")
	s.must("lemonade", "start")
	s.call("POST", fireworksAuth, "").want(409, "network_policy")
	testkit.WriteFile(t, filepath.Join(s.paths.Root, "policy.json"), "{")
	s.call("POST", fireworksAuth, "").want(409, "policy.json")
	testkit.Check(t, os.Remove(filepath.Join(s.paths.Root, "policy.json")))
	s.call("POST", "/daemon/v1/gateway/authenticate", "").want(200).wantFields("authenticated", "false") // not registered

	s.must("config", "set", "lemonade_base_url", external.endpoint().BaseURL)
	s.must("config", "set", "lemonade_mode", "external")
	s.call("POST", fireworksAuth, "").want(503, "external server", "LEMONADE_FIREWORKS_API_KEY")
	testkit.Equal(t, "keys given", own.count(cloudAuth)+external.count(cloudAuth), 0)
	external.call("POST", "/cloud/auth", `{"provider":"fireworks","api_key":"fw-secret"}`).want(200)
	s.call("POST", fireworksAuth, "").want(200).wantFields("authenticated", "true")
}

func TestKeysOfAnExternalServerGoToThatServerAlone(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	store, first, second := s.privateKeyring(), s.externalLemonade("studio-secret"), s.externalLemonade("")
	s.installAgent("gaia")
	save := []string{"init", "--skip-models", "--lemonade-url", first.endpoint().BaseURL, "--api-key-stdin"}
	testkit.Contains(t, s.runWithInput("wrong", save...).stderr, "wants a key")
	testkit.Equal(t, "exit code", s.runWithInput("\ufeffstudio-secret\r\n", save...).code, 0)
	testkit.Equal(t, "what Python reads", store.get("secret:lemonade_api_key"), "studio-secret")
	s.must("init", "--skip-models")
	s.start()
	s.call("GET", "/daemon/v1/lemonade/target", "").want(200).wantFields("api_key", `"studio-secret"`)
	store.lock()
	s.call("GET", "/daemon/v1/lemonade/target", "").want(409, "locked")

	testkit.Contains(t, s.run("config", "set", "lemonade_base_url", second.endpoint().BaseURL).stderr, "previous server")
	s.setenv("GAIA_LEMONADE_EMBEDDED=1", "LEMONADE_API_KEY=key-of-the-embedded-server")
	s.must("init", "--skip-models")
	testkit.Equal(t, "the key that the second server got", second.seen("GET /system-info")[0].Key, "")
	s.wantNoFileWith("studio-secret")
}

func TestKeysWithoutAStoreOrWithBadInput(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	record := s.start()
	s.call("POST", fireworksKey, `{"key":"fw-secret"}`).want(503, "credential store", "LEMONADE_FIREWORKS_API_KEY")
	s.call("POST", "/daemon/v1/gateway/token", `{"token":"fw-secret"}`).want(503, "LEMONADE_AMD_API_KEY")
	s.call("DELETE", fireworksKey, "").want(503)
	s.call("POST", fireworksAuth, "").want(503)
	for _, body := range []string{"", `{"key":" "}`, `{"key":7}`, `{"key":"a\nb"}`, `{"token":"x"}`, `{"key":"` + strings.Repeat("x", 8193) + `"}`} {
		s.call("POST", fireworksKey, body).want(422)
	}
	for _, route := range []string{"POST key", "DELETE key", "POST authenticate"} {
		method, last, _ := strings.Cut(route, " ")
		s.call(method, "/daemon/v1/providers/acme/"+last, `{"key":"x"}`).want(404, "amd or fireworks")
		send(t, newRequest(t, method, record.URL()+"/daemon/v1/providers/amd/"+last, "", "")).want(401)
	}
	s.wantNoFileWith("fw-secret")
}

func TestKeysDoNotHoldUpAnEnsure(t *testing.T) {
	t.Parallel()
	t.Run("Lemonade gets its key once the store answers", func(t *testing.T) {
		t.Parallel()
		s := newScratch(t)
		store := s.privateKeyring()
		store.set("secret:fireworks_api_key", "fw-secret")
		server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Providers: map[string]string{"fireworks": "fw-secret"}})
		resume := store.stall()
		s.must("lemonade", "start")
		resume()
		if log := s.log(); strings.Contains(log, "key.withheld") {
			t.Fatalf("the reply waited until the store was given up:\n%s", log)
		}
		server.await(cloudAuth, 1)
	})
	t.Run("an agent gets its token once the store answers", func(t *testing.T) {
		t.Parallel()
		m := newMailbox(t, 3599)
		m.grant(googleGrant)
		m.start()
		resume := m.store.stall()
		m.email.ensure()
		resume()
		if log := m.log(); strings.Contains(log, "connection.failed") {
			t.Fatalf("the reply waited until the store was given up:\n%s", log)
		}
		m.awaitCall("google", "POST")
	})
}
