package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"

	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
)

// order is what a supervisor is to run.
type order struct {
	Folder    Folder
	Dir       string
	Args, Env []string
	Mark      string
	Daemon    proc.Process
}

// Supervise reads an order from Start, and runs the candidate until it exits, ctx ends or the daemon does.
// The credential is the daemon's, so a candidate that outlived it would have no model.
func Supervise(ctx context.Context, orders io.Reader, answers io.Writer) error {
	var o order
	if err := json.NewDecoder(orders).Decode(&o); err != nil {
		return fmt.Errorf("this command is only for `preview start` to run: %w", err)
	}
	answer := json.NewEncoder(answers)
	tree, log, err := o.start()
	if err != nil {
		return errors.Join(err, o.Folder.finish(err.Error()), answer.Encode(err.Error()))
	}
	defer log.Close()
	signal.Ignore(syscall.SIGPIPE) // the starter may have been interrupted
	_ = answer.Encode("")

	watching, cancel := context.WithCancel(context.Background())
	defer cancel()
	daemonEnded := make(chan error, 1)
	go func() { daemonEnded <- o.Daemon.Wait(watching) }()
	outcome := stopped
	select {
	case <-ctx.Done():
	case <-tree.Exited():
		outcome = tree.ExitReason()
	case <-daemonEnded:
		outcome = "the daemon stopped"
	}
	if err := errors.Join(tree.End(), endMarked(o.Mark)); err != nil {
		outcome += ", but " + err.Error()
	}
	return o.Folder.finish(outcome)
}

func (o order) start() (*proctree.Tree, *logfile.Writer, error) {
	log, err := logfile.Open(o.Folder.log())
	if err != nil {
		return nil, nil, err
	}
	tree, err := proctree.Start(proctree.Command{Args: o.Args, Env: o.Env, Dir: o.Dir, Output: log})
	if err != nil {
		return nil, nil, errors.Join(err, log.Close())
	}
	r, err := o.Folder.load()
	if run := r.unfinished(); run != nil && err == nil {
		run.PID = tree.Leader.PID
		err = o.Folder.save(r)
	}
	if err != nil {
		return nil, nil, errors.Join(err, tree.End(), log.Close())
	}
	return tree, log, nil
}
