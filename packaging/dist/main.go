// Command dist builds a release into dist/: an archive for each platform, Linux packages and checksums.
// Run it from the top of the checkout. The same commit and Go version give the same bytes.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

var platforms = []string{"linux/amd64", "linux/arm64", "windows/amd64", "windows/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	out := flag.String("out", "dist", "the `folder` to write to")
	only := flag.String("only", "", "build one `platform`: "+strings.Join(platforms, ", "))
	flag.Parse()
	chosen := platforms
	if *only != "" {
		chosen = []string{*only}
	}
	if flag.NArg() > 0 || !slices.Contains(platforms, chosen[0]) {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*out, chosen); err != nil {
		log.Fatal(err)
	}
}

func run(out string, platforms []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r, err := newRelease(ctx, out)
	if err != nil {
		return err
	}
	defer os.RemoveAll(r.work)

	shared, err := r.sharedFiles(ctx)
	if err != nil {
		return err
	}
	var made []string
	for _, platform := range platforms {
		log.Printf("building %s for %s", r.version, platform)
		system, arch, _ := strings.Cut(platform, "/")
		files, err := r.buildFor(ctx, system, arch, shared)
		if err != nil {
			return err
		}
		made = append(made, files...)
	}
	sums, err := checksums(made)
	if err != nil {
		return err
	}
	fmt.Print(sums)
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums), 0o644)
}

// buildFor returns the paths of one platform's archive and packages.
func (r release) buildFor(ctx context.Context, system, arch string, shared []member) ([]string, error) {
	own, err := r.compile(ctx, system, arch)
	if err != nil {
		return nil, err
	}
	members := slices.Concat(own, shared)
	archive, err := r.writeArchive(system, arch, members)
	if err != nil || system != "linux" {
		return []string{archive}, err
	}
	packages, err := r.writePackages(ctx, arch, members)
	return append(packages, archive), err
}

// checksums is what `sha256sum -c` reads.
func checksums(files []string) (string, error) {
	var sums strings.Builder
	for _, file := range slices.Sorted(slices.Values(files)) {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(file))
	}
	return sums.String(), nil
}
