package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

func (a *app) custodyExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "export [FILE]", Short: "Write everything as JSON Lines, to a new file or to stdout", Args: cobra.MaximumNArgs(1),
	}
	var agent string
	nonEmptyFlag(cmd, "agent", "only this agent's rows, by its `ID`", func(value string) error { agent = value; return nil })
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		if len(args) == 0 {
			return a.exportTo(ctx, daemon, agent, "-")
		}
		return a.exportTo(ctx, daemon, agent, args[0])
	})
}

func (a *app) exportTo(ctx context.Context, daemon *client.Client, agent, path string) error {
	if path == "-" {
		return daemon.ExportCustody(ctx, agent, a.stdout)
	}
	if _, err := os.Lstat(path); err == nil {
		return fault.Errorf("%s already exists", path).Fix("choose another name, or delete it first")
	}
	if err := safefile.WriteFrom(path, func(w io.Writer) error { return daemon.ExportCustody(ctx, agent, w) }); err != nil {
		return err
	}
	a.note("Wrote %s. It is yours: `gaiad custody forget` does not reach it.", path)
	return nil
}

func (a *app) custodyImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE", Short: "Add the rows of an export, with their ids and times; - reads stdin", Args: cobra.ExactArgs(1),
	}
	send := fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.Imported, error) {
		return sendExport(ctx, a, args[0], daemon.ImportCustody)
	})
	return reports(a, cmd, send, func(count client.Imported) {
		a.say("Imported %s; %d already there.", plain.Counted(count.Added, "row"), count.Present)
	})
}

func sendExport[T any](
	ctx context.Context, a *app, path string, send func(context.Context, io.ReadSeeker) (T, error),
) (result T, err error) {
	if path == "-" {
		return send(ctx, unseekable{a.stdin})
	}
	file, err := os.Open(path)
	if err != nil {
		return result, fmt.Errorf("cannot read the export: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return result, fault.Errorf("%s is a folder", path).Fix("name a file that `gaiad custody export` wrote")
	}
	result, err = send(ctx, file)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}

func (a *app) custodyBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup [FILE]", Short: "Back up the store now, beside the automatic backups or to a new file", Args: cobra.MaximumNArgs(1),
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		if len(args) == 1 {
			return a.exportTo(ctx, daemon, "", args[0])
		}
		backup, err := daemon.BackUpCustody(ctx)
		return a.sayIfDone(err, "%s", backup.Path)
	})
}

func (a *app) custodyBackupsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backups", Short: "List the backups, newest first", Args: cobra.NoArgs}
	return reports(a, cmd, fromCall(a, (*client.Client).CustodyBackups), func(list client.Backups) {
		if len(list.Backups) == 0 {
			a.say("There is no backup yet.")
			return
		}
		rows := table{{"NAME", "TIME", "SIZE"}}
		for _, backup := range list.Backups {
			rows.row(backup.Name, localTime(backup.Time), plain.Bytes(backup.Bytes))
		}
		rows.print(a)
	})
}

func (a *app) custodyRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [BACKUP|FILE]",
		Short: "Replace the store by the latest backup, a named one, or an export",
		Long: "Replace the store by the latest backup that is intact, a named one, or an export.\n" +
			"The store that it replaces is kept. It asks first, unless that store is damaged or empty.",
		Args: cobra.MaximumNArgs(1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	restore := fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.Restored, error) {
		if !*yes && !a.confirmRestore(ctx, daemon) {
			return client.Restored{}, fault.Errorf("nothing was restored").Fix("answer y, or pass --yes")
		}
		return a.restoreCustody(ctx, daemon, args)
	})
	return reports(a, cmd, restore, func(restored client.Restored) {
		if restored.Backup != nil {
			a.say("Restored %s from the backup of %s.", plain.Counted(restored.Rows, "row"), localTime(restored.Backup.Time))
		} else {
			a.say("Restored %s.", plain.Counted(restored.Rows, "row"))
		}
		if restored.Kept != "" {
			a.say("The store that it replaced is kept as %s", restored.Kept)
		}
	})
}

func (a *app) restoreCustody(ctx context.Context, daemon *client.Client, args []string) (client.Restored, error) {
	if len(args) == 0 {
		return daemon.RestoreCustody(ctx, "")
	}
	list, err := daemon.CustodyBackups(ctx)
	if err != nil {
		return client.Restored{}, err
	}
	if slices.ContainsFunc(list.Backups, func(backup client.Backup) bool { return backup.Name == args[0] }) {
		return daemon.RestoreCustody(ctx, args[0])
	}
	restored, err := sendExport(ctx, a, args[0], daemon.ReplaceCustody)
	if errors.Is(err, os.ErrNotExist) {
		err = fault.Errorf("there is no backup or file named %q", args[0]).Fix("see `gaiad custody backups`")
	}
	return restored, err
}

func (a *app) custodyVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check every page, row and audit chain; exit 1 on damage", Args: cobra.NoArgs}
	return reports(a, cmd, fromCall(a, (*client.Client).VerifyCustody), func(summary client.CustodySummary) {
		if summary.Warning != "" {
			a.note("Warning: %s", summary.Warning)
		}
		rows, chains := 0, table{}
		for _, usage := range summary.Agents {
			for _, count := range usage.Rows {
				rows += count
			}
			if usage.AuditHash != "" {
				chains.row("The audit chain of "+usage.Agent+" ends in", usage.AuditHash)
			}
		}
		a.say("Custody is intact: %s of %s.", plain.Counted(rows, "row"), plain.Counted(len(summary.Agents), "agent"))
		chains.print(a)
	})
}

// unseekable is stdin, which cannot be sent a second time.
type unseekable struct{ io.Reader }

func (unseekable) Seek(int64, int) (int64, error) {
	return 0, fault.Errorf("gaiad restarted, and stdin cannot be read again").Fix("run the command again")
}

func (a *app) confirmRestore(ctx context.Context, daemon *client.Client) bool {
	present, err := daemon.VerifyCustody(ctx)
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case refused && refusal.Kind == "custody_damaged":
		return true
	case err != nil:
		a.note("%v", err)
		return a.confirm(ctx, "The store could not be checked. Replace what it holds?")
	}
	return len(present.Agents) == 0 || a.confirm(ctx, "The store is not damaged. Replace what it holds?")
}
