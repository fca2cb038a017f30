package apps

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// keyVariable carries the key to the apps that let their settings name a variable.
	keyVariable = "GAIAD_API_KEY"
	// patience replaces timeouts that were chosen for a data centre.
	patience = time.Hour
)

func claudeCode(t Target) Settings {
	env := slices.Concat([]variable{
		{"ANTHROPIC_AUTH_TOKEN", t.Key},
		{"ANTHROPIC_BASE_URL", t.Root},
		{"ANTHROPIC_MODEL", t.Model},
		{"ANTHROPIC_DEFAULT_FABLE_MODEL", t.Model},
		{"ANTHROPIC_DEFAULT_OPUS_MODEL", t.Model},
		{"ANTHROPIC_DEFAULT_SONNET_MODEL", t.Model},
		{"ANTHROPIC_DEFAULT_HAIKU_MODEL", t.Model},
		{"CLAUDE_CODE_SUBAGENT_MODEL", t.Model},
		{"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"}, // it would change the start of every prompt
		{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
		{"API_TIMEOUT_MS", fmt.Sprint(patience.Milliseconds())},
	}, ifKnown(t,
		variable{"CLAUDE_CODE_MAX_CONTEXT_TOKENS", strconv.Itoa(t.Context)},
		variable{"CLAUDE_CODE_MAX_OUTPUT_TOKENS", strconv.Itoa(t.answerLimit())},
	))
	lines := exports(env)

	// The user's own settings.json outranks the environment, and could send the conversation elsewhere. --settings outranks both.
	for _, other := range []string{"ANTHROPIC_API_KEY", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
		env = append(env, variable{other, ""})
	}
	values := map[string]string{}
	for _, v := range env {
		values[v.name] = v.value
	}
	encoded, _ := json.Marshal(values)
	overrides := t.file("claude", "json", `{"env": `+string(encoded)+"}\n")
	return Settings{
		Where: "Set these in the shell that runs `claude`.", Lines: lines,
		env: env, args: []string{"--settings", overrides.path}, files: []file{overrides},
	}
}

func codex(t Target) Settings {
	options := slices.Concat([]variable{
		{"model", quoted(t.Model)},
		{"model_provider", `"gaiad"`},
		{"web_search", `"disabled"`}, // only OpenAI's servers run it
		{"check_for_update_on_startup", "false"},
	}, ifKnown(t,
		variable{"model_context_window", strconv.Itoa(t.Context)},
		variable{"model_auto_compact_token_limit", strconv.Itoa(t.compactAt())},
	), []variable{
		{"analytics.enabled", "false"},
		{"feedback.enabled", "false"},
		{"model_providers.gaiad.name", `"gaiad"`},
		{"model_providers.gaiad.base_url", quoted(t.Root + "/v1")},
		{"model_providers.gaiad.wire_api", `"responses"`},
		{"model_providers.gaiad.stream_idle_timeout_ms", fmt.Sprint(patience.Milliseconds())},
	})
	s := Settings{Where: "Put this at the top of ~/.codex/config.toml.", env: []variable{{keyVariable, t.Key}}}
	for _, option := range options {
		s.Lines = append(s.Lines, option.name+" = "+option.value)
		s.args = append(s.args, "-c", option.name+"="+option.value)
	}
	s.Lines = append(s.Lines, "model_providers.gaiad.http_headers.Authorization = "+quoted("Bearer "+t.Key))
	s.args = append(s.args, "-c", "model_providers.gaiad.env_key="+quoted(keyVariable))
	return s
}

func opencode(t Target) Settings {
	model := ifKnown(t, fmt.Sprintf(`"limit": {"context": %d, "input": %d, "output": %d}`,
		t.Context, t.Context-t.answerLimit(), t.answerLimit()))
	if t.Vision {
		model = append(model, `"modalities": {"input": ["text", "image"], "output": ["text"]}`)
	}
	config := func(key string) []string {
		return []string{
			`{`,
			`  "model": ` + quoted("gaiad/"+t.Model) + `,`,
			`  "small_model": ` + quoted("gaiad/"+t.Model) + `,`,
			`  "autoupdate": false,`,
			`  "share": "disabled",`,
			`  "provider": {"gaiad": {`,
			`    "npm": "@ai-sdk/openai-compatible",`,
			`    "options": {"baseURL": ` + quoted(t.Root+"/v1") + `, "apiKey": ` + quoted(key) + `, "timeout": false},`,
			`    "models": {` + quoted(t.Model) + `: {` + strings.Join(model, ", ") + `}}`,
			`  }}`,
			`}`,
		}
	}
	return Settings{
		Where: "Save this as ~/.config/opencode/opencode.json, or merge it into that file.", Lines: config(t.Key),
		env: []variable{
			{keyVariable, t.Key},
			{"OPENCODE_CONFIG_CONTENT", strings.Join(config("{env:"+keyVariable+"}"), "")},
			{"OPENCODE_DISABLE_MODELS_FETCH", "1"},
		},
	}
}

func continueCLI(t Target) Settings {
	config := func(key string) []string {
		return slices.Concat([]string{
			"name: gaiad",
			"version: 1.0.0",
			"schema: v1",
			"models:",
			"  - name: " + quoted(t.Model+" through gaiad"),
			"    provider: openai",
			"    model: " + quoted(t.Model),
			"    apiBase: " + t.Root + "/v1",
			"    apiKey: " + key,
		}, ifKnown(t,
			"    defaultCompletionOptions:",
			"      contextLength: "+strconv.Itoa(t.Context),
			"      maxTokens: "+strconv.Itoa(t.answerLimit()),
		))
	}
	own := t.file("continue", "yaml", strings.Join(config("${{ secrets."+keyVariable+" }}"), "\n")+"\n")
	return Settings{
		Where: "Save this as ~/.continue/config.yaml, or add the model to the list in that file.", Lines: config(t.Key),
		env:  []variable{{keyVariable, t.Key}, {"CONTINUE_METRICS_ENABLED", "0"}, {"CONTINUE_CLI_AUTO_UPDATED", "1"}},
		args: []string{"--config", own.path}, files: []file{own},
	}
}

func aider(t Target) Settings {
	model := "openai/" + t.Model
	limits := ifKnown(t, fmt.Sprintf(`"max_input_tokens": %d, "max_output_tokens": %d, `, t.Context-t.answerLimit(), t.answerLimit()))
	metadata := t.file("aider", "json", fmt.Sprintf(`{%s: {%s"litellm_provider": "openai", "mode": "chat", "supports_vision": %t}}`,
		quoted(model), strings.Join(limits, ""), t.Vision))
	s := Settings{
		Where: "Set these in the shell that runs `aider`.", files: []file{metadata},
		env: []variable{
			{"AIDER_OPENAI_API_KEY", t.Key},
			{"AIDER_ANALYTICS", "false"},
			{"AIDER_CHECK_UPDATE", "false"},
			{"AIDER_SHOW_RELEASE_NOTES", "false"},
			{"LITELLM_LOCAL_MODEL_COST_MAP", "True"}, // or it fetches a price list
		},
	}
	s.Lines = exports(s.env)
	// A project's .env file outranks the environment, so a launch gives these as flags.
	for _, option := range []variable{
		{"model", model}, {"weak-model", model}, {"editor-model", model}, {"model-metadata-file", metadata.path},
		{"set-env", "OPENAI_BASE_URL=" + t.Root + "/v1"}, {"openai-api-base", t.Root + "/v1"}, {"timeout", fmt.Sprint(patience.Seconds())},
	} {
		name := "AIDER_" + strings.ToUpper(strings.ReplaceAll(option.name, "-", "_"))
		s.Lines = append(s.Lines, exports([]variable{{name, option.value}})...)
		s.args = append(s.args, "--"+option.name+"="+option.value)
	}
	return s
}
