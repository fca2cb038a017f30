// Package apps knows how other people's programs are pointed at the OpenAI port, and runs them.
// `gaiad launch` applies an app's Settings, and `gaiad openai setup` prints them.
package apps

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
)

// App is a row of the table.
type App struct {
	Name  string // also the name of its key
	Short string // another name for it

	Program      string // empty if it cannot be launched
	Install      string // the command that installs Program
	LeastContext int    // below this, its own instructions leave no room for work
	ListsModels  bool   // it chooses a model itself, so its settings name none

	settings func(Target) Settings
}

var table = []App{
	{
		Name: "claude-code", Short: "claude", Program: "claude", Install: "npm install -g @anthropic-ai/claude-code",
		LeastContext: 49152, settings: claudeCode,
	},
	{Name: "codex", Program: "codex", Install: "npm install -g @openai/codex", LeastContext: 32768, settings: codex},
	{Name: "opencode", Program: "opencode", Install: "npm install -g opencode-ai", LeastContext: 24576, settings: opencode},
	{Name: "continue", Program: "cn", Install: "npm install -g @continuedev/cli", LeastContext: 16384, settings: continueCLI},
	{Name: "aider", Program: "aider", Install: "uv tool install --python 3.12 aider-chat", LeastContext: 8192, settings: aider},
	{Name: "vscode", ListsModels: true, settings: vsCode},
	{Name: "zed", settings: zed},
	{Name: "home-assistant", settings: homeAssistant},
	{Name: "open-webui", ListsModels: true, settings: openWebUI},
	{Name: "openai-sdk", ListsModels: true, settings: openAISDK},
	{Name: "anthropic-sdk", ListsModels: true, settings: anthropicSDK},
	{Name: "ollama-sdk", ListsModels: true, settings: ollamaSDK},
}

// Command is any program that reads the SDKs' variables. All of them share one key.
func Command(program string) App { return App{Name: "launch", Program: program, settings: anySDK} }

// Find returns the app that has a name.
func Find(name string) (app App, found bool) {
	i := slices.IndexFunc(table, func(app App) bool { return name != "" && (name == app.Name || name == app.Short) })
	if i < 0 {
		return app, false
	}
	return table[i], true
}

// Names lists every app.
func Names() (names []string) {
	for _, app := range table {
		names = append(names, app.Name)
	}
	return names
}

// Launchable lists the apps that have a program, by their shortest names.
func Launchable() (names []string) {
	for _, app := range table {
		if app.Program != "" {
			names = append(names, cmp.Or(app.Short, app.Name))
		}
	}
	return names
}

// Target is what an app is pointed at.
type Target struct {
	Root        string // the port's address on this machine, with no path
	NetworkRoot string // its address for other machines, if it has one
	Key         string

	Model   string
	Context int // in tokens; 0 if unknown
	Vision  bool

	Folder string // for the files that an app must be given
}

// answerLimit is small beside the context, since apps keep that much free at all times.
func (t Target) answerLimit() int { return min(t.Context/8, 32000) }

// compactAt leaves room for one more message and its answer, as apps go by the size of their last request.
func (t Target) compactAt() int { return t.Context - 2*t.answerLimit() }

// file is named by its content, so that apps which run side by side on different models do not disturb each other.
func (t Target) file(app, extension, content string) file {
	sum := sha256.Sum256([]byte(content))
	return file{filepath.Join(t.Folder, fmt.Sprintf("%s-%x.%s", app, sum[:6], extension)), content}
}

// Settings are what one app needs to be told.
type Settings struct {
	Where string   // tells a person what to do with Lines
	Lines []string // to be pasted or evaluated whole

	env   []variable // the key goes here, in Lines or in a file, and never in args
	args  []string
	files []file
}

type (
	variable struct{ name, value string }
	file     struct{ path, content string }
)

// Configure returns an app's settings, once the files that they name are written.
func (a App) Configure(t Target) (Settings, error) {
	settings := a.settings(t)
	for _, file := range settings.files {
		err := safefile.Mkdir(t.Folder)
		if err == nil || os.IsExist(err) {
			err = safefile.Write(file.path, []byte(file.content))
		}
		if err != nil {
			return settings, fmt.Errorf("cannot write the settings for %s: %w", a.Name, err)
		}
	}
	return settings, nil
}

func exports(env []variable) (lines []string) {
	for _, v := range env {
		lines = append(lines, remedy.SetVariable(v.name, v.value))
	}
	return lines
}

// quoted is a string in JSON, which TOML and YAML read too.
func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// ifKnown leaves out the settings that depend on the size of the context, when that is unknown.
func ifKnown[T any](t Target, settings ...T) []T {
	if t.Context == 0 {
		return nil
	}
	return settings
}
