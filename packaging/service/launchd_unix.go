//go:build unix

package service

import (
	"context"
	"encoding/xml"
	"fmt"
	"html"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"gaiad/internal/fault"
)

// Interactive keeps launchd from throttling the processor and disk use of the model server.
const agentTemplate = xml.Header + `<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
	<key>StandardOutPath</key><string>%[4]s</string>
	<key>StandardErrorPath</key><string>%[4]s</string>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ThrottleInterval</key><integer>3</integer>
	<key>ExitTimeOut</key><integer>%.0f</integer>
	<key>AbandonProcessGroup</key><true/>
	<key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
`

type launchd struct {
	definitionFile
	record record
	domain string // the user's login session
}

func newLaunchd(r record) launchd {
	folder, _ := os.UserHomeDir()
	if account, err := user.Current(); err == nil {
		folder = account.HomeDir // launchd, like the library, disregards HOME
	}
	path := filepath.Join(folder, "Library", "LaunchAgents", r.Name+".plist")
	return launchd{definitionFile{"darwin-launchd", r.Name, path}, r, "gui/" + strconv.Itoa(os.Getuid())}
}

func (launchd) kind() string { return "launchd" }

func (l launchd) target() string { return l.domain + "/" + l.name }

func (l launchd) definition() string {
	var arguments, environment strings.Builder
	for _, argument := range l.record.command() {
		fmt.Fprintf(&arguments, "\t\t<string>%s</string>\n", html.EscapeString(argument))
	}
	for _, name := range l.record.variables() {
		fmt.Fprintf(&environment, "\t\t<key>%s</key><string>%s</string>\n",
			html.EscapeString(name), html.EscapeString(l.record.Environment[name]))
	}
	return fmt.Sprintf(agentTemplate, l.name, &arguments, &environment, html.EscapeString(l.record.paths().Log()), stopLimit.Seconds())
}

func (l launchd) inspect(ctx context.Context) (job, error) {
	overrides, err := control(ctx, askLimit, "launchctl", "print-disabled", l.domain)
	if err != nil {
		return job{}, fmt.Errorf("launchd has no login session for you (%w). Log in at the Mac's own screen; "+
			"or, over SSH alone, put `gaiad start` in your login profile", err)
	}
	// The lines read "label" => disabled, or before macOS 13 "label" => true.
	override := properties(overrides)[strconv.Quote(l.name)]
	atLogin := override != "> disabled" && override != "> true"

	output, _ := control(ctx, askLimit, "launchctl", "print", l.target()) // it fails for an agent that is not loaded
	agent := properties(output)
	if pid, err := strconv.Atoi(agent["pid"]); err == nil {
		return runningAs(pid, atLogin), nil
	}
	if agent["state"] == "spawn scheduled" {
		return job{state: Restarting, atLogin: atLogin}, nil
	}
	return job{state: Stopped, atLogin: atLogin}, nil
}

func (l launchd) install(ctx context.Context) error {
	if _, err := control(ctx, askLimit, "launchctl", "enable", l.target()); err != nil {
		return err
	}
	return l.replace(l.definition())
}

func (l launchd) uninstall(ctx context.Context) error {
	_ = l.stop(ctx) // without a login session nothing is loaded, and the file must still go
	return l.remove()
}

// start loads the agent anew, since launchd reads the definition only then.
func (l launchd) start(ctx context.Context) error {
	if err := l.stop(ctx); err != nil {
		return err
	}
	if _, err := control(ctx, askLimit, "launchctl", "bootstrap", l.domain, l.path); err != nil {
		return fault.Errorf("%w", err).Fix("allow gaiad under Login Items in System Settings")
	}
	_, err := await(ctx, l, func(now job) bool { return now.state == Running })
	return err
}

// stop unloads the agent until the next login.
func (l launchd) stop(ctx context.Context) error {
	loaded := func() bool {
		_, err := control(ctx, askLimit, "launchctl", "print", l.target())
		return err == nil
	}
	if !loaded() {
		return nil
	}
	_, refusal := control(ctx, stopLimit+askLimit, "launchctl", "bootout", l.target())
	if _, err := await(ctx, l, func(job) bool { return !loaded() }); err != nil || !loaded() {
		return err
	}
	return refusal
}
