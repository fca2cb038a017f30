package secret

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/cryptotest"

	"gaiad/internal/testkit"
)

func TestMaskKnowsSecretsByShape(t *testing.T) {
	bot := "123456789:" + strings.Repeat("Ab-", 11) + "Cd"
	for _, c := range []struct{ before, secret, after string }{
		{"Authorization: Bearer ", "abc.def-123", " sent"},
		{"{'Proxy-Authorization': 'Basic ", "bWU6aHVudGVyMg==", "'}"},
		{"authorization=", "opaque-1234", ""},
		{"Set-Cookie: ", "id=abc; theme=dark", "\nnext"},
		{`{"access_token": "`, "opaque value", `", "n": 1}`},
		{`{\"client_secret\":\"`, "opaque-1234", `\"}`},
		{"X-Api-Key: b'", "opaque-1234", "'"},
		{"LEMONADE_API_KEY=", "opaque-1234", " PORT=1"},
		{"İİİ TOKEN = '", "never-closed", ""},
		{"password=", "hunter2", "&user=me"},
		{"server --api-key ", "opaque-1234", " --port 1"},
		{"['server', '--hf-token', '", "opaque-1234", "']"},
		{"GET /callback?code=", "4/opaque-1234", "&scope=mail"},
		{"via http://", "me:p@ss", "@proxy.test:3128/"},
		{"key ", "sk-gaiad-" + New(), " refused"},
		{"(", "hf_abcdefghijklmnopqrs", ")"},
		{`line\n`, "ya29.a0-abcdefghijklmnop", ""},
		{"refresh ", "1//0g-abcdefghijklmnop", ""},
		{"", "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln", " expired"},
		{"", "M.C507_BAY.0.U.-abc*def!ghi$jkl", ""},
		{"got ", "EwB" + strings.Repeat("ab+cd/", 20) + "==", ""},
		{"POST /bot", bot, "/sendMessage"},
		{"POST /bot", strings.Replace(bot, ":", "%3A", 1), "/sendMessage"},
		{"key is ", strings.Repeat("0a", 16), "."},
		{"-----BEGIN RSA PRIVATE KEY-----", "\nab+cd/\nef==\n", "-----END RSA PRIVATE KEY-----"},
	} {
		testkit.Equal(t, c.before+c.secret+c.after, new(Masker).Mask(c.before+c.secret+c.after), c.before+Hidden+c.after)
	}
}

func TestMaskHidesEveryTokenThatNewMakes(t *testing.T) {
	cryptotest.SetGlobalRandom(t, 1) // a token that happens to begin like a provider's key also takes the full stop
	for range 2000 {
		token := New()
		for _, around := range []string{"%s", "my token %s.", `C:\%s\`, "a\n%s\n", "é%sé"} {
			text := strings.Replace(around, "%s", token, 1)
			testkit.Equal(t, text, new(Masker).Mask(text), strings.Replace(around, "%s", Hidden, 1))
		}
	}
}

func TestMaskLeavesAnOrdinaryLogAlone(t *testing.T) {
	for _, text := range []string{
		"",
		"2026-03-01T10:00:00.000Z info    agent.started: gaia (pid 12345) is on http://127.0.0.1:50123/v1",
		"prompt eval: 512 tokens, max_tokens=12345678, token: 17",
		"loaded Gemma-4-E4B-it-GGUF with the basic configuration for me@example.test",
		"run 3f2b8c1e-5a4d-4e7b-9c0a-1d2e3f4a5b6c of task-with-a-rather-long-name",
		`{"lemonade_api_key_stored": false, "token": null}`,
		strings.Repeat("-", 80),
		"not UTF-8: \xff\xfe",
	} {
		testkit.Equal(t, "masked", new(Masker).Mask(text), text)
	}
}

func TestMaskHidesKnownSecretsAndThoseOfTheEnvironment(t *testing.T) {
	t.Setenv("SOME_API_KEY", "plain words")
	t.Setenv("SHORT_KEY", "1")
	t.Setenv("SOME_TOKEN_FILE", "/run/launch")
	t.Setenv("HTTPS_PROXY", "me:hun%2Fter@proxy.test:1")
	got := Mask("1 plain words, plain+words, /run/launch, hun%2Fter, hun/ter, abcdefgh-ijklmnop, first-line; second-line",
		"", "abcdefgh", "abcdefgh-ijkl", "-ijklmnop", "first-line\nsecond-line")
	testkit.Equal(t, "masked", got, strings.ReplaceAll("1 #, #, /run/launch, #, #, #, #; #", "#", Hidden))
}

func TestMaskerLearnsFromADamagedFile(t *testing.T) {
	var m Masker
	m.AddFound(`{"pid": 1, "api_key": "shapeless", "por`)
	testkit.Equal(t, "masked", m.Mask("pid 1 said shapeless"), "pid 1 said "+Hidden)
}

func TestMaskKeepsJSONValid(t *testing.T) {
	text, _ := json.Marshal([]string{"ends:\n" + New(), `token="opaque-1234"`, "password: x\ty", "http://a:b@c"})
	masked := new(Masker).Mask(string(text))
	testkit.Equal(t, masked+" is valid", json.Valid([]byte(masked)), true)
	testkit.Equal(t, "secrets hidden", strings.Count(masked, Hidden), 4)
}
