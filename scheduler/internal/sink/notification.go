package sink

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

const (
	notifyLimit = 30 * time.Second
	maxTitle    = 200
	maxBody     = 1000 // no desktop shows more, and a toast's XML is limited to 5 KB
)

// The scripts are constants, and read the title and the text as data.
const (
	appleScript = `on run argv
display notification (item 3 of argv) with title (item 2 of argv)
end run`

	// A toast needs the id of an installed app, so it borrows PowerShell's.
	powerShellScript = `$ErrorActionPreference = 'Stop'; ` +
		`$toasts = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]; ` +
		`$xml = $toasts::GetTemplateContent('ToastText02'); ` +
		`$lines = $xml.GetElementsByTagName('text'); ` +
		`$lines.Item(0).InnerText = $env:GAIAD_TITLE; ` +
		`$lines.Item(1).InnerText = $env:GAIAD_TEXT; ` +
		`$app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'; ` +
		`$toasts::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($xml))`
)

type notification struct{ title string }

// notifier returns the command line, and the further variables, that show a notification on a system.
func notifier(system, title, text string) (args, env []string) {
	title, text = plain.Cut(plain.Line(title), maxTitle), plain.Cut(plain.Text(text), maxBody)
	switch system {
	case "windows":
		return []string{"powershell.exe", "-NoProfile", "-NonInteractive", "-Command", powerShellScript},
			[]string{"GAIAD_TITLE=" + title, "GAIAD_TEXT=" + text}
	case "darwin":
		return []string{"osascript", "-e", appleScript, "gaiad", title, text}, nil // the first word ends the options
	}
	// notify-send reads backslash escapes in the body, and desktops read markup.
	escape := strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;")
	return []string{"notify-send", "--", title, escape.Replace(text)}, nil
}

func (n notification) Check() error {
	args, _ := notifier(runtime.GOOS, n.title, "")
	if _, err := exec.LookPath(args[0]); err != nil {
		return fault.Errorf("notifications need %s, which is not on the daemon's PATH", args[0]).Fix("install it, or choose another sink")
	}
	return nil
}

func (n notification) Deliver(ctx context.Context, message *Message) error {
	if err := n.Check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, notifyLimit)
	defer cancel()
	args, env := notifier(runtime.GOOS, n.title, message.Text)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.WaitDelay = append(secret.ForeignEnv(), env...), time.Second
	proc.HideWindow(cmd)
	if output, err := cmd.CombinedOutput(); err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
		return fmt.Errorf("%s failed (%w): %s", args[0], err, plain.Cut(plain.Line(strings.TrimSpace(string(output))), 300))
	}
	return nil
}
