package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
)

// appSetup is what one app needs to be told.
type appSetup struct {
	where    string // for stderr, so that stdout can be pasted or evaluated whole
	settings func(setupValues) (lines []string)
}

var appSetups = map[string]appSetup{
	"claude-code": {"Set these in the shell that runs `claude`.", func(v setupValues) []string {
		return []string{
			remedy.SetVariable("ANTHROPIC_BASE_URL", v.Root),
			remedy.SetVariable("ANTHROPIC_AUTH_TOKEN", v.Key),
			remedy.SetVariable("ANTHROPIC_MODEL", v.Model),
			remedy.SetVariable("ANTHROPIC_DEFAULT_OPUS_MODEL", v.Model),
			remedy.SetVariable("ANTHROPIC_DEFAULT_SONNET_MODEL", v.Model),
			remedy.SetVariable("ANTHROPIC_DEFAULT_HAIKU_MODEL", v.Model),
			remedy.SetVariable("CLAUDE_CODE_SUBAGENT_MODEL", v.Model),
			remedy.SetVariable("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
		}
	}},
	"codex": {"Put this at the top of ~/.codex/config.toml, and move the table below any other top-level settings.", func(v setupValues) []string {
		return []string{
			`model = ` + quoted(v.Model),
			`model_provider = "gaiad"`,
			`web_search = "disabled"`, // only OpenAI's servers run it
			``,
			`[model_providers.gaiad]`,
			`name = "gaiad"`,
			`base_url = "` + v.Root + `/v1"`,
			`wire_api = "responses"`,
			`http_headers = { Authorization = "Bearer ` + v.Key + `" }`,
			`stream_idle_timeout_ms = 3600000`,
		}
	}},
	"continue": {"Add this to ~/.continue/config.yaml.", func(v setupValues) []string {
		return []string{
			"models:",
			"  - name: " + quoted(v.Model+" through gaiad"),
			"    provider: openai",
			"    model: " + quoted(v.Model),
			"    apiBase: " + v.Root + "/v1",
			"    apiKey: " + v.Key,
		}
	}},
	"open-webui": {
		"Save these for `docker run --env-file FILE --add-host host.docker.internal:host-gateway`, or enter them under Admin Settings, Connections.\n" +
			"Outside a container, use 127.0.0.1 as the host. With Docker Engine on Linux, also run `gaiad openai enable --listen 172.17.0.1`.",
		func(v setupValues) []string {
			return []string{"OPENAI_API_BASE_URL=" + v.ContainerRoot + "/v1", "OPENAI_API_KEY=" + v.Key}
		},
	},
	"openai-sdk": {"OpenAI's SDKs read these.", func(v setupValues) []string {
		return []string{remedy.SetVariable("OPENAI_BASE_URL", v.Root+"/v1"), remedy.SetVariable("OPENAI_API_KEY", v.Key)}
	}},
	"anthropic-sdk": {"Anthropic's SDKs read these.", func(v setupValues) []string {
		return []string{remedy.SetVariable("ANTHROPIC_BASE_URL", v.Root), remedy.SetVariable("ANTHROPIC_API_KEY", v.Key)}
	}},
	"ollama-sdk": {"Give these to the constructor of Ollama's client.", func(v setupValues) []string {
		return []string{`{"host": "` + v.Root + `", "headers": {"Authorization": "Bearer ` + v.Key + `"}}`}
	}},
}

type setupValues struct{ Root, ContainerRoot, Key, Model string }

func (a *app) openAISetupCommand() *cobra.Command {
	apps := slices.Sorted(maps.Keys(appSetups))
	cmd := &cobra.Command{
		Use:   "setup APP",
		Short: "Print an app's settings, with a new key",
		Long: "Print an app's settings on stdout, with a new key. It opens the port if need be, and edits no file of the app's.\n" +
			"APP is one of " + strings.Join(apps, ", ") + ".",
		Args:      cobra.ExactArgs(1),
		ValidArgs: apps,
	}
	name := cmd.Flags().String("name", "", "the key's `NAME` (default APP, numbered if that is taken)")
	model := cmd.Flags().String("model", "", "the `MODEL` to name (default the port's default model, else GAIA's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		setup, known := appSetups[args[0]]
		if !known {
			return usageError("there are no settings for %.80q; the apps are %s", args[0], strings.Join(apps, ", "))
		}
		values, err := a.prepareSetup(cmd.Context(), args[0], *name, *model)
		if err != nil {
			return err
		}
		for line := range strings.SplitSeq(setup.where, "\n") {
			a.note("%s", line)
		}
		for _, line := range setup.settings(values) {
			a.say("%s", line)
		}
		return nil
	}
	return cmd
}

// prepareSetup makes the key last, so that a failure leaves none behind.
func (a *app) prepareSetup(ctx context.Context, app, keyName, model string) (values setupValues, err error) {
	values.Model = model
	if model == "" {
		values.Model, err = a.usualModel()
		if err != nil {
			return values, err
		}
	}
	daemon, err := a.connect(ctx)
	if err != nil {
		return values, err
	}
	status, err := daemon.OpenAIStatus(ctx)
	if err == nil && !status.Listening {
		status, err = a.openForSetup(ctx, daemon)
	}
	if err != nil {
		return values, err
	}
	scheme, _, _ := strings.Cut(cmp.Or(status.NetworkURL, status.BaseURL), ":")
	values.Root, values.ContainerRoot = strings.TrimSuffix(status.BaseURL, "/v1"), fmt.Sprintf("%s://host.docker.internal:%d", scheme, status.Port)

	list, err := daemon.OpenAIKeys(ctx)
	if err != nil {
		return values, err
	}
	created, err := daemon.CreateOpenAIKey(ctx, client.OpenAIKeyRequest{Name: cmp.Or(keyName, freeKeyName(app, list.Keys))})
	if err == nil {
		values.Key = created.Key
		a.note("Made the key %s, which is shown only this once.", created.Name)
	}
	return values, err
}

// openForSetup opens the port on loopback only. Any other address is for `enable` to open.
func (a *app) openForSetup(ctx context.Context, daemon *client.Client) (none client.OpenAIStatus, err error) {
	saved, err := settings.Load(a.paths.Settings())
	if err != nil {
		return none, err
	}
	if saved.OpenAIListen != "" {
		return none, fault.Errorf("the OpenAI port is closed").Fix("run `gaiad openai enable`, which also opens it on %s", saved.OpenAIListen)
	}
	status, err := daemon.EnableOpenAI(ctx, client.OpenAIEnable{})
	if err == nil {
		a.note("Opened the port at %s.", status.BaseURL)
	}
	return status, err
}

func (a *app) usualModel() (string, error) {
	prefs, err := models.LoadPrefs(a.paths)
	if err != nil {
		return "", err
	}
	config, err := settings.LoadConfig(a.paths.Config)
	return cmp.Or(prefs.Default, config.ChatModel(), modelid.GemmaID), err
}

func freeKeyName(app string, keys []client.OpenAIKey) string {
	name := app
	for n := 2; slices.ContainsFunc(keys, func(key client.OpenAIKey) bool { return key.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", app, n)
	}
	return name
}

// quoted is a string in JSON, which TOML and YAML read too.
func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}
