package engineering

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"gaiad/engineering/private"
	"gaiad/engineering/repo"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

const openLimit = 15 * time.Second

// App is what is installed of a coding app. A path that was not found is null.
type App struct {
	App           *string `json:"app"` // the macOS application
	CLI           *string `json:"cli"`
	Available     bool    `json:"available"`
	Authenticated string  `json:"authenticated"`
}

// Setup is the state of the clone and of the coding apps.
type Setup struct {
	Repository repo.Clone      `json:"repository"`
	Apps       map[Backend]App `json:"apps"`
	Message    string          `json:"message"`
}

// Handoff says how to begin work on a job in the coding app.
type Handoff struct {
	State       string `json:"state"`
	Detail      string `json:"detail"`
	Prompt      string `json:"prompt"`
	Directory   string `json:"directory"`
	TaskCreated bool   `json:"task_created"` // never: only the developer can submit the prompt
}

// Setup clones or fetches GAIA's repository, and looks for the coding apps.
func (s *Store) Setup(ctx context.Context) (Setup, error) {
	clone, err := s.cache.Fetch(ctx)
	return Setup{
		Repository: clone, Apps: map[Backend]App{Claude: findApp(Claude), Codex: findApp(Codex)},
		Message: "Nothing has been shared, and no app's login was checked. Next, connect claude or codex.",
	}, err
}

func findApp(backend Backend) App {
	found := App{Authenticated: "not_checked"}
	programs := []string{string(backend)}
	for _, name := range map[Backend][]string{Claude: {"Claude"}, Codex: {"Codex", "ChatGPT"}}[backend] {
		if path := "/Applications/" + name + ".app"; runtime.GOOS == "darwin" && safefile.Exists(path) {
			found.App, programs = &path, append(programs, filepath.Join(path, "Contents", "Resources", "codex"))
			break
		}
	}
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil && found.CLI == nil {
			found.CLI = &path
		}
	}
	found.Available = found.App != nil || found.CLI != nil
	return found
}

// handoffPrompt has nothing of the job but its id, since it may pass through a URL.
func handoffPrompt(id string) string {
	return "Work on GAIA engineering job " + id + " with the " + ServerName + " MCP server. Begin with get_context, " +
		"and report a diagnosis before you change anything. The evidence is private: keep it out of commits, issues and pull requests."
}

// OpenApp gives the prompt and the folder for a job. On macOS it also opens the coding app.
func (s *Store) OpenApp(ctx context.Context, id string) (Handoff, error) {
	j, err := s.readShared(id)
	if err != nil {
		return Handoff{}, err
	}
	handoff := Handoff{
		State: "unsupported", Prompt: handoffPrompt(id), Directory: s.cache.Checkout(id, j.Worktree).Path(),
		Detail: "The app can be opened only on macOS. Start " + j.Backend.title() + " in the directory, and give it the prompt.",
	}
	if j.Worktree == nil {
		handoff.Directory, err = s.in("handoffs", id), s.makeDirs("handoffs", id)
	} else {
		err = private.NoLinks(handoff.Directory)
	}
	if err != nil || runtime.GOOS != "darwin" {
		return handoff, err
	}

	app := findApp(j.Backend).App
	if app == nil {
		return handoff, fault.Errorf("the desktop app of %s is not in /Applications", j.Backend.title()).
			Fix("install it, or start `%s` in %s and give it this prompt: %s", j.Backend, handoff.Directory, handoff.Prompt)
	}
	ctx, cancel := context.WithTimeout(ctx, openLimit)
	defer cancel()
	open := exec.CommandContext(ctx, "open", openArgs(j.Backend, *app, handoff)...)
	open.Env = secret.ForeignEnv()
	if printed, err := open.CombinedOutput(); err != nil {
		return handoff, fmt.Errorf("cannot open %s: %w: %s", *app, err, plain.Line(string(printed)))
	}
	handoff.State = "requires_user_action"
	handoff.Detail = "The app was opened, and no task was started. Check that it has the directory and the prompt, then submit the prompt."
	return handoff, nil
}

// openArgs fills in Claude's composer. Codex has no link for that.
func openArgs(backend Backend, app string, handoff Handoff) []string {
	if backend != Claude {
		return []string{"-a", app}
	}
	query := "q=" + url.QueryEscape(handoff.Prompt) + "&folder=" + url.QueryEscape(handoff.Directory)
	return []string{"-a", app, "claude://code/new?" + strings.ReplaceAll(query, "+", "%20")}
}
