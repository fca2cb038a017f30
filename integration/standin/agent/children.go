package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"gaiad/internal/proc"
)

const lingerFlag = "--linger"

// spawn starts a child that is hard to end, and answers with its pid. ?how= lists its tricks:
// setsid, stubborn (ignores SIGTERM), orphan (its parent exits) and bare (an empty environment).
// ?program= runs a copy of the stand-in from another path.
func spawn(w http.ResponseWriter, r *http.Request) {
	program, _ := os.Executable()
	if other := r.FormValue("program"); other != "" {
		program = other
	}
	pid, err := startChild(program, strings.Split(r.FormValue("how"), ","))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprint(w, pid)
}

// startChild returns the pid that the child prints once its tricks are in place.
func startChild(program string, tricks []string) (pid string, err error) {
	cmd := exec.Command(program, append([]string{lingerFlag}, tricks...)...)
	cmd.Stderr = os.Stderr // it keeps the agent's output open
	if slices.Contains(tricks, "bare") {
		cmd.Env = []string{}
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if slices.Contains(tricks, "setsid") && os.PathSeparator == '/' {
		err = proc.StartDetached(cmd)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	pid, err = bufio.NewReader(output).ReadString('\n')
	if slices.Contains(tricks, "orphan") {
		_ = cmd.Wait()
	}
	return strings.TrimSpace(pid), err
}

func linger() {
	tricks := os.Args[2:]
	if i := slices.Index(tricks, "orphan"); i >= 0 {
		pid, _ := startChild(os.Args[0], slices.Delete(tricks, i, i+1))
		fmt.Println(pid)
		os.Exit(0)
	}
	if slices.Contains(tricks, "stubborn") {
		signal.Ignore(syscall.SIGTERM)
	}
	fmt.Println(os.Getpid())
	time.Sleep(2 * time.Hour) // not for ever, in case a failing test loses it
	os.Exit(0)
}
