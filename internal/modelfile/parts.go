package modelfile

import (
	"fmt"
	"regexp"
	"strconv"
)

var splitName = regexp.MustCompile(`(?is)^(.*)-\d{5}-of-(0\d{4})(\.gguf)$`)

// Parts lists the files of a model that may be split, given any one of them. They need not exist.
func Parts(path string) (parts []string) {
	match := splitName.FindStringSubmatch(path)
	if match == nil || match[2] == "00000" {
		return []string{path}
	}
	count, _ := strconv.Atoi(match[2])
	for n := range count {
		parts = append(parts, fmt.Sprintf("%s-%05d-of-%s%s", match[1], n+1, match[2], match[3]))
	}
	return parts
}
