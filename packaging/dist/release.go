package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/build"
)

const mainPackage = "./cmd/gaiad"

// release is everything that decides the bytes of a build, and where they go.
type release struct {
	version   string
	date      time.Time
	out, work string
}

// member is one file of a release.
type member struct {
	name    string // within the archive's folder, with slashes
	content []byte
	program bool
}

func newRelease(ctx context.Context, out string) (r release, err error) {
	if _, err := os.Stat(mainPackage); err != nil {
		return r, errors.New("run this from the top of the checkout")
	}
	r.version, err = parseVersion(cmp.Or(os.Getenv("GAIAD_VERSION"), build.Version))
	if err != nil {
		return r, err
	}
	r.date, err = sourceDate(ctx)
	if err != nil {
		return r, err
	}
	r.out, err = filepath.Abs(out)
	if err != nil {
		return r, err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return r, err
	}
	r.work, err = os.MkdirTemp("", "gaiad-dist-")
	return r, err
}

var versionForm = regexp.MustCompile(`^v?(\d+\.\d+\.\d+(-[0-9A-Za-z]+(\.[0-9A-Za-z]+)*)?)$`)

func parseVersion(text string) (string, error) {
	match := versionForm.FindStringSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%q is not a version; set GAIAD_VERSION to one such as 1.2.3 or 1.2.3-rc.1", text)
	}
	return match[1], nil
}

// sourceDate is the date of every file: SOURCE_DATE_EPOCH, else that of the last commit.
func sourceDate(ctx context.Context) (time.Time, error) {
	const earliestInZip = 315532800 // 1980
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		output, err := exec.CommandContext(ctx, "git", "log", "-1", "--no-show-signature", "--format=%ct").Output()
		if err != nil {
			return time.Time{}, fmt.Errorf("cannot read the last commit's date: %w; set SOURCE_DATE_EPOCH", err)
		}
		text = strings.TrimSpace(string(output))
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH must be seconds since 1970, not %q", text)
	}
	return time.Unix(max(int64(seconds), earliestInZip), 0).UTC(), nil
}

// goTool runs the go command free of the builder's own settings, and returns its stdout.
func (r release) goTool(ctx context.Context, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = slices.Concat(os.Environ(), []string{
		"GOFLAGS=-buildvcs=false", "GOWORK=off", "CGO_ENABLED=0", "GOOS=", "GOARCH=", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=",
		"TZ=UTC", "SOURCE_DATE_EPOCH=" + strconv.FormatInt(r.date.Unix(), 10),
	}, env)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return string(output), nil
}

// linkerFlags keeps Go's build id, which is reproducible under -trimpath. The Mach-O UUID comes from it,
// and macOS denies the local network to a program that has none.
func (r release) linkerFlags() string {
	return "-ldflags=-s -w -X gaiad/internal/build.Version=" + r.version
}

// compile returns the files that differ between platforms: the program, and the licences of what is in it.
func (r release) compile(ctx context.Context, system, arch string) ([]member, error) {
	name, env := "gaiad", []string{"GOOS=" + system, "GOARCH=" + arch}
	if system == "windows" {
		name += ".exe"
	}
	path := filepath.Join(r.work, system+"-"+arch, name)
	if _, err := r.goTool(ctx, env, "build", "-trimpath", "-tags=nomsgpack", r.linkerFlags(), "-o", path, mainPackage); err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	notices, err := r.notices(ctx, env)
	return []member{{name: name, content: program, program: true}, {name: "THIRD-PARTY-LICENSES", content: notices}}, err
}

// sharedFiles returns the manual, the man pages and the completions.
func (r release) sharedFiles(ctx context.Context) ([]member, error) {
	generated := filepath.Join(r.work, "manual")
	if _, err := r.goTool(ctx, nil, "run", "-trimpath", "-tags=nomsgpack,manual", r.linkerFlags(), mainPackage, generated); err != nil {
		return nil, err
	}
	written, err := collect(".", "LICENSE", "README.md", "docs/*.*")
	if err != nil {
		return nil, err
	}
	written = slices.DeleteFunc(written, func(file member) bool { return strings.HasSuffix(file.name, ".go") })
	made, err := collect(generated, "man/man1/*.1", "completions/*")
	return append(written, made...), err
}
