package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

func (a *app) cacheCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cache", Short: "List the prompts that are kept in memory and on disk", Args: cobra.NoArgs}
	cmd.AddCommand(a.cacheClearCommand())
	return reports(a, cmd, fromCall(a, (*client.Client).Cache), a.showCache)
}

func (a *app) showCache(cache client.Cache) {
	kept, total := table{{"OWNER", "MODEL", "TOKENS", "KEPT", "LAST USED"}}, int64(0)
	for _, model := range cache.Models {
		for _, seat := range model.Seats {
			kept.row(seat.Owner, model.Model, fmt.Sprint(seat.Tokens), fmt.Sprintf("in seat %d", seat.Number), "-")
		}
	}
	for _, saved := range cache.Saved {
		where := plain.Bytes(saved.Bytes) + " on disk"
		if saved.Base {
			where += ", for new conversations"
		}
		kept.row(saved.Owner, saved.Model, fmt.Sprint(saved.Tokens), where, plain.Duration(time.Since(clock.Time(saved.UsedAt)))+" ago")
		total += saved.Bytes
	}
	for _, rows := range []table{cachedModelTable(cache.Models), kept} {
		if len(rows) > 1 {
			rows.print(a)
			a.say("")
		}
	}
	for _, model := range cache.Models {
		a.note("Saving for %s is %s: %s.", model.Model, model.Mode, model.Reason)
	}
	if cache.LimitBytes == 0 {
		a.say("Nothing is saved: save_prompts is false.")
		return
	}
	a.say("Saved prompts take %s of at most %s, in %s", plain.Bytes(total), plain.Bytes(cache.LimitBytes), cache.Folder)
}

func cachedModelTable(models []client.CachedModel) table {
	rows := table{{"PROMPTS OF", "TOKENS REUSED", "READ", "READ ASIDE", "SAVING"}}
	for _, m := range models {
		rows.row(m.Model, fmt.Sprint(m.ReusedTokens), fmt.Sprint(m.ReadTokens), fmt.Sprint(m.AsideTokens), string(m.Mode))
	}
	return rows
}

func (a *app) cacheClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear [OWNER]",
		Short: "Erase the saved prompts, or one owner's",
		Args:  nonEmptyArgs(cobra.MaximumNArgs(1), "the owner's name is empty"),
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		cleared, err := daemon.ClearCache(ctx, cmp.Or(args...))
		return a.sayIfDone(err, "Saved prompts erased: %d (%s)", cleared.Prompts, plain.Bytes(cleared.Bytes))
	})
}
