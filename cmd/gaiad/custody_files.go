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
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

func custodyExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export [FILE]", Short: "Write everything as JSON Lines, to a new file or to stdout", Args: cobra.MaximumNArgs(1)}
	var agent string
	nonEmptyFlag(cmd, "agent", "only this agent's rows, by its `ID`", func(value string) error { agent = value; return nil })
	_ = cmd.RegisterFlagCompletionFunc("agent", completeAgent)
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		if len(args) == 0 {
			return exportTo(ctx, daemon, agent, "-")
		}
		return exportTo(ctx, daemon, agent, args[0])
	})
}

func exportTo(ctx context.Context, daemon *client.Client, agent, path string) error {
	if path == "-" {
		return daemon.ExportCustody(ctx, agent, os.Stdout)
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists; choose another name, or delete it first", path)
	}
	if err := safefile.WriteFrom(path, func(w io.Writer) error { return daemon.ExportCustody(ctx, agent, w) }); err != nil {
		return err
	}
	note("Wrote %s. It is yours: `gaiad custody forget` does not reach it.", path)
	return nil
}

func custodyImportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "import FILE", Short: "Add the rows of an export, with their ids and times; - reads stdin", Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		count, err := sendExport(ctx, args[0], daemon.ImportCustody)
		if err != nil || *asJSON {
			return printJSONUnless(err, count)
		}
		say("Imported %s; %d already there.", counted(count.Added, "row"), count.Present)
		return nil
	})
}

func sendExport[T any](ctx context.Context, path string, send func(context.Context, io.ReadSeeker) (T, error)) (result T, err error) {
	if path == "-" {
		return send(ctx, os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return result, fmt.Errorf("cannot read the export: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return result, fmt.Errorf("%s is a folder; name a file that `gaiad custody export` wrote", path)
	}
	if result, err = send(ctx, file); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}

func printJSONUnless[T any](err error, result T) error {
	if err != nil {
		return err
	}
	return printJSON(result)
}

func custodyBackupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backup [FILE]", Short: "Back up the store now, beside the automatic backups or to a new file", Args: cobra.MaximumNArgs(1)}
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		if len(args) == 1 {
			return exportTo(ctx, daemon, "", args[0])
		}
		backup, err := daemon.BackUpCustody(ctx)
		if err == nil {
			say("%s", backup.Path)
		}
		return err
	})
}

func custodyBackupsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "backups", Short: "List the backups, newest first", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, _ []string) error {
		list, err := daemon.CustodyBackups(ctx)
		if err != nil || *asJSON {
			return printJSONUnless(err, list)
		}
		if len(list.Backups) == 0 {
			say("There is no backup yet.")
			return nil
		}
		rows := table{{"NAME", "TIME", "SIZE"}}
		for _, backup := range list.Backups {
			rows.row(backup.Name, localTime(backup.Time), plain.Bytes(backup.Bytes))
		}
		rows.print()
		return nil
	})
}

func custodyRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [BACKUP|FILE]",
		Short: "Replace the store by the latest backup, a named one, or an export",
		Long: "Replace the store by the latest backup that is intact, a named one, or an export.\n" +
			"The store that it replaces is kept. It asks first, unless that store is damaged or empty.",
		Args: cobra.MaximumNArgs(1),
	}
	yes, asJSON := cmd.Flags().BoolP("yes", "y", false, "do not ask"), jsonFlag(cmd)
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		if !*yes {
			present, err := daemon.VerifyCustody(ctx)
			if err == nil && len(present.Agents) > 0 && !confirm(ctx, "The store is not damaged. Replace what it holds?") {
				return errors.New("nothing was restored; answer y, or pass --yes")
			}
		}
		restored, err := restoreCustody(ctx, daemon, args)
		if err != nil || *asJSON {
			return printJSONUnless(err, restored)
		}
		if restored.Backup != nil {
			say("Restored %s from the backup of %s.", counted(restored.Rows, "row"), localTime(restored.Backup.Time))
		} else {
			say("Restored %s.", counted(restored.Rows, "row"))
		}
		if restored.Kept != "" {
			say("The store that it replaced is kept as %s", restored.Kept)
		}
		return nil
	})
}

func restoreCustody(ctx context.Context, daemon *client.Client, args []string) (client.Restored, error) {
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
	restored, err := sendExport(ctx, args[0], daemon.ReplaceCustody)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("there is no backup or file named %q; see `gaiad custody backups`", args[0])
	}
	return restored, err
}

func custodyVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check every page, row and audit chain; exit 1 on damage", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return withDaemon(cmd, func(ctx context.Context, daemon *client.Client, _ []string) error {
		summary, err := daemon.VerifyCustody(ctx)
		if err != nil || *asJSON {
			return printJSONUnless(err, summary)
		}
		if summary.Warning != "" {
			note("Warning: %s", summary.Warning)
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
		say("Custody is intact: %s of %s.", counted(rows, "row"), counted(len(summary.Agents), "agent"))
		chains.print()
		return nil
	})
}
