package apps

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
)

// keyedRoot is the address for an app that speaks to Ollama, and so has no field for a key.
func (t Target) keyedRoot(root string) string { return root + "/" + t.Key }

func vsCode(t Target) Settings {
	return Settings{
		Where: "Add this to the list in chatLanguageModels.json, beside VS Code's settings.json. Then pick a model in Chat.",
		Lines: []string{`{"vendor": "ollama", "name": "gaiad", "url": ` + quoted(t.keyedRoot(t.Root)) + `}`},
	}
}

func zed(t Target) Settings {
	t.Context = cmp.Or(t.Context, 32768) // Zed requires one
	return Settings{
		Where: "Merge this into Zed's settings.json. Enter the key for the provider gaiad under `agent: open settings`.",
		Lines: []string{
			`// The key is ` + t.Key,
			`{"language_models": {"openai_compatible": {"gaiad": {`,
			`  "api_url": ` + quoted(t.Root+"/v1") + `,`,
			fmt.Sprintf(`  "available_models": [{"name": %s, "max_tokens": %d, "max_output_tokens": %d}]`,
				quoted(t.Model), t.Context, t.answerLimit()),
			`}}}}`,
		},
	}
}

func homeAssistant(t Target) Settings {
	s := Settings{
		Where: "Enter these under Settings, Devices & services, Add integration, Ollama.",
		Lines: slices.Concat(
			[]string{"URL: " + t.keyedRoot(cmp.Or(t.NetworkRoot, t.Root)), "Model: " + t.Model},
			ifKnown(t, "Context window size: "+strconv.Itoa(t.Context))),
	}
	if t.NetworkRoot == "" {
		s.Where += "\nIf Home Assistant runs on another machine, run `gaiad openai enable --listen ADDRESS`, and then this again."
	}
	return s
}

func openWebUI(t Target) Settings {
	root, _ := url.Parse(cmp.Or(t.NetworkRoot, t.Root)) // the daemon wrote it
	root.Host = "host.docker.internal:" + root.Port()
	return Settings{
		Where: "Save these for `docker run --env-file FILE --add-host host.docker.internal:host-gateway`, " +
			"or enter them under Admin Settings, Connections.\n" +
			"Outside a container, use 127.0.0.1 as the host. With Docker Engine on Linux, also run `gaiad openai enable --listen 172.17.0.1`.",
		Lines: []string{"OPENAI_API_BASE_URL=" + root.String() + "/v1", "OPENAI_API_KEY=" + t.Key},
	}
}

func openAISDK(t Target) Settings {
	env := []variable{{"OPENAI_BASE_URL", t.Root + "/v1"}, {"OPENAI_API_KEY", t.Key}}
	return Settings{Where: "OpenAI's SDKs read these.", Lines: exports(env), env: env}
}

func anthropicSDK(t Target) Settings {
	env := []variable{{"ANTHROPIC_BASE_URL", t.Root}, {"ANTHROPIC_API_KEY", t.Key}}
	return Settings{Where: "Anthropic's SDKs read these.", Lines: exports(env), env: env}
}

func ollamaSDK(t Target) Settings {
	return Settings{
		Where: "Give these to the constructor of Ollama's client.",
		Lines: []string{`{"host": "` + t.Root + `", "headers": {"Authorization": "Bearer ` + t.Key + `"}}`},
		env:   []variable{{"OLLAMA_HOST", t.keyedRoot(t.Root)}},
	}
}

func anySDK(t Target) Settings {
	return Settings{env: slices.Concat(openAISDK(t).env, anthropicSDK(t).env, ollamaSDK(t).env, []variable{
		{"OPENAI_API_BASE", t.Root + "/v1"}, // the older name, which LangChain and LlamaIndex read
		{"ANTHROPIC_AUTH_TOKEN", t.Key},     // or the user's own would be sent beside ours
		{"OPENAI_MODEL", t.Model},
		{"ANTHROPIC_MODEL", t.Model},
	})}
}
