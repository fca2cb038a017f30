package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
)

// collect reads the files below dir that match the patterns. Each pattern must match one.
func collect(dir string, patterns ...string) (members []member, err error) {
	root := os.DirFS(dir)
	for _, pattern := range patterns {
		names, _ := fs.Glob(root, pattern)
		if len(names) == 0 {
			return nil, fmt.Errorf("nothing in %s matches %s", dir, pattern)
		}
		for _, name := range names {
			content, err := fs.ReadFile(root, name)
			if err != nil {
				return nil, err
			}
			members = append(members, member{name: name, content: content})
		}
	}
	return members, nil
}

// notices gathers the licences of the modules in the program, which most ask to go with every copy.
func (r release) notices(ctx context.Context, env []string) ([]byte, error) {
	const module = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
	listed, err := r.goTool(ctx, env, "list", "-deps", "-tags=nomsgpack", "-f", module, mainPackage)
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(listed))) {
		name, dir, _ := strings.Cut(strings.TrimSpace(line), "\t")
		licences, err := licencesIn(dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		text = fmt.Appendf(text, "==== %s ====\n\n%s", name, licences)
	}
	return append([]byte(noticesHeading), text...), nil
}

const noticesHeading = "gaiad contains the modules below, and the Go standard library, whose licence is that of golang.org/x/sys.\n\n"

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([-.](md|txt|mit|bsd|apache.*))?$`)

func licencesIn(dir string) (text []byte, err error) {
	root := os.DirFS(dir)
	entries, err := fs.ReadDir(root, ".")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if licenceName.MatchString(entry.Name()) {
			content, err := fs.ReadFile(root, entry.Name())
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "%s\n\n", content)
		}
	}
	if text == nil {
		return nil, fmt.Errorf("no licence file in %s; find out its terms before shipping it", dir)
	}
	return text, nil
}
