package diagnostics

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/doctor"
	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
	"gaiad/lemonade"
)

const (
	systemName  = "system.txt"
	uiPort      = 4200 // where GAIA's Agent UI listens unless told otherwise
	callTimeout = 10 * time.Second
	withheld    = "(left out with the logs, which it may quote)"
)

func (b *bundle) addFacts(ctx context.Context) error {
	if err := cmp.Or(b.addText(systemName, b.system(ctx)), b.addJSON("doctor.json", b.diagnosis(ctx)), b.addSettings()); err != nil {
		return err
	}
	record, err := instance.Peek(ctx, b.paths)
	if err != nil {
		return ctx.Err() // doctor.json says why there is no daemon
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	view, err := client.New(record.URL(), record.Token).Overview(ctx)
	if err != nil {
		b.leaveOut("ps.json", err)
		return nil
	}
	// These quote logs, and what matters of them is in doctor.json.
	view.Problems, view.Lemonade.Embedded.StartError, view.Lemonade.Embedded.LastCrash = nil, "", ""
	for i := range view.Agents {
		view.Agents[i].LogTail, view.Agents[i].LastError = "", ""
	}
	return b.addJSON("ps.json", view)
}

func (b *bundle) diagnosis(ctx context.Context) doctor.Report {
	report := doctor.Examine(ctx, b.paths, doctor.Options{})
	for _, findings := range [][]doctor.Finding{report.Problems, report.Notes} {
		for i, found := range findings {
			findings[i].Cause, findings[i].LogTail = b.masker.Mask(found.Cause), "" // masked before JSON escapes it; the logs are files of their own
			if found.QuotesLog && b.noLogs {
				findings[i].Cause = withheld
			}
		}
	}
	return report
}

// addSettings takes the keys that gaiad knows, since any other could hold anything.
func (b *bundle) addSettings() error {
	config, _ := settings.LoadChoices(b.paths.Config) // doctor.json has the errors
	own, _ := settings.Load(b.paths.Settings())
	policy, _ := settings.LoadPolicy(b.paths)
	text, err := toml.Marshal(own)
	return cmp.Or(err, b.addJSON("settings/config.json", config),
		b.addJSON("settings/policy.json", policy), b.addText("settings/gaiad.toml", string(text)))
}

func (b *bundle) system(ctx context.Context) string {
	var text strings.Builder
	fmt.Fprintf(&text, "time: %s\ngaiad: %s, built with %s\nsystem: %s, %s/%s, %d processors\n",
		time.Now().Format(time.RFC3339), build.Version, runtime.Version(), systemVersion(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Fprintf(&text, "home: %s\nhost dir: %s\nconfig: %s\n", b.paths.Root, b.paths.Host, b.paths.Config)
	b.writeListeners(ctx, &text)
	writeEnvironment(&text, "this shell", os.Environ())
	if processes := daemonAndChildren(b.paths); len(processes) > 0 {
		environ, _ := processes[len(processes)-1].Environ()
		writeEnvironment(&text, "the daemon", environ)
	}
	return text.String()
}

// writeListeners reads the system's table, and connects to nothing. It names programs, but not
// their arguments, which can hold anything.
func (b *bundle) writeListeners(ctx context.Context, w io.Writer) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listeners, err := proc.Listeners(ctx)
	on := func(port int) string {
		if i := slices.IndexFunc(listeners, func(l proc.Listener) bool { return l.Port == port }); i >= 0 {
			return describe(listeners[i])
		}
		return "nothing"
	}
	daemon, _ := instance.Read(b.paths)
	var server lemonade.State
	_ = textfile.ReadJSON(lemonade.StatePath(b.paths), &server) // there is none unless Lemonade runs
	recorded := func(name string, pid, port int) {
		if pid == 0 {
			fmt.Fprintf(w, "%s: not recorded as running\n", name)
		} else {
			fmt.Fprintf(w, "%s: pid %d, port %d; listening there: %s\n", name, pid, port, on(port))
		}
	}
	fmt.Fprint(w, "\n[servers]\n")
	recorded("daemon", daemon.PID, daemon.Port)
	recorded("Lemonade", server.PID, server.Port)
	ui := uiPort
	if i := slices.IndexFunc(listeners, isAgentUI); i >= 0 {
		ui = listeners[i].Port
	}
	fmt.Fprintf(w, "UI backend: port %d; listening there: %s\n\n[TCP listeners]\n", ui, on(ui))
	for _, listener := range listeners {
		fmt.Fprintln(w, describe(listener))
	}
	if err != nil {
		fmt.Fprintln(w, "cannot list them:", err)
	}
}

// isAgentUI recognises `gaia chat --ui`.
func isAgentUI(listener proc.Listener) bool {
	args, _ := proc.Process{PID: listener.PID}.Args()
	return slices.Contains(args, "--ui") && strings.Contains(strings.ToLower(strings.Join(args, " ")), "gaia")
}

func describe(listener proc.Listener) string {
	address := net.JoinHostPort(listener.Address, strconv.Itoa(listener.Port))
	if listener.PID == 0 {
		return address + " (an unknown process)"
	}
	name, _ := proc.Process{PID: listener.PID}.Name()
	return fmt.Sprintf("%s (%s, pid %d)", address, plain.Line(name), listener.PID)
}

func writeEnvironment(w io.Writer, whose string, environ []string) {
	relevant := regexp.MustCompile(`(?i)^((GAIAD?|LEMONADE|HF|GGML|HSA|HIP|ROCR|CUDA|VK|XDG|LC|SSL_CERT)_\w+|` +
		`PYTHON\w*|\w+_(PROXY|CA_BUNDLE)|PATH|HOME|USERPROFILE|TMPDIR|TEMP|LANG|TZ|VIRTUAL_ENV)$`)
	fmt.Fprintf(w, "\n[environment of %s]\n", whose)
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(entry, "=")
		if at := strings.LastIndexByte(value, '@'); at >= 0 && strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			value = secret.Hidden + value[at:] // however short or ill-formed
		}
		if secret.IsName(name) {
			value = secret.Hidden
		}
		if relevant.MatchString(name) {
			fmt.Fprintf(w, "%s=%s\n", name, value)
		}
	}
}
