package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gaiad/internal/fault"
)

var (
	shorthands = map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * sun",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}
	standardWeekday = field{name: "weekday", max: 7, names: strings.Fields("sun mon tue wed thu fri sat")}

	word        = regexp.MustCompile(`[a-z]+`)
	ignoredTail = regexp.MustCompile(`^(last.|[a-z]+(-[a-z]+)?([^a-z-]|-[^a-z]|-$)|[a-z]+-[a-z]+-)`)
)

// FromStandard rewrites what a person typed into GAIA's dialect. It reads weekday numbers as standard
// cron does and stores names, and it refuses what GAIA would accept but not do.
func FromStandard(text string) (string, error) {
	if name := strings.ToLower(strings.TrimSpace(text)); strings.HasPrefix(name, "@") {
		if fields, found := shorthands[name]; found {
			return fields, nil
		}
		return "", errors.New("the shorthands are @hourly, @daily, @weekly, @monthly and @yearly")
	}
	parts, err := split(text)
	if err != nil {
		return "", err
	}
	parts[4], err = nameWeekdays(parts[4])
	if err != nil {
		return "", err
	}
	text = strings.Join(parts, " ")
	expr, err := Parse(text)
	if err != nil {
		return "", err
	}
	for item := range strings.SplitSeq(parts[2]+","+parts[3], ",") {
		if ignoredTail.MatchString(item) {
			return "", fault.Errorf("GAIA would ignore the end of %q", item).Fix("write it with numbers")
		}
	}
	if expr.Never() {
		return "", errors.New("it never fires, as none of its months has such a day")
	}
	return text, nil
}

func nameWeekdays(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	var days set
	for item := range strings.SplitSeq(text, ",") {
		digits := item
		if !strings.HasPrefix(item, "sun") && !strings.HasPrefix(item, "0") {
			digits = strings.Replace(item, "-sun", "-7", 1)
		}
		digits = word.ReplaceAllStringFunc(digits, func(name string) string {
			if i := slices.Index(standardWeekday.names, name); i >= 0 {
				return strconv.Itoa(i)
			}
			return name
		})
		values, err := standardWeekday.parse(digits)
		if err != nil {
			return "", fmt.Errorf("the weekday %q %w", item, err)
		}
		days |= values
	}
	return weekdayNames(days>>1 | (days&1)<<6), nil // Sunday moves from first to last
}

// weekdayNames writes days as in mon-wed,sat.
func weekdayNames(days set) string {
	var items []string
	for first := 0; first <= weekday.max; first++ {
		if !days.has(first) {
			continue
		}
		item, last := weekday.names[first], first
		for days.has(last + 1) {
			last++
		}
		if last-first > 1 {
			item, first = item+"-"+weekday.names[last], last
		}
		items = append(items, item)
	}
	return strings.Join(items, ",")
}

// ByName rewrites an expression in GAIA's dialect with names for its weekdays' numbers. It is "" if there are none.
func ByName(text string) string {
	parts := strings.Fields(text)
	if len(parts) != 5 || !strings.ContainsAny(parts[4], "0123456789") {
		return ""
	}
	expr, err := Parse(text)
	if err != nil {
		return ""
	}
	return strings.Join(append(parts[:4], weekdayNames(expr.weekdays)), " ")
}

// Warnings says where an expression in GAIA's dialect does not do what standard cron would.
func Warnings(text string) (notes []string) {
	expr, err := Parse(text)
	if err != nil {
		return nil
	}
	parts := strings.Fields(text)
	if strings.ContainsAny(parts[4], "0123456789") {
		notes = append(notes, fmt.Sprintf("GAIA counts weekdays from 0 for Monday, so %s means %s", parts[4], weekdayNames(expr.weekdays)))
	}
	if parts[2] != "*" && parts[4] != "*" {
		notes = append(notes, "it runs only when the day of the month and the weekday both match")
	}
	if expr.Never() {
		notes = append(notes, "it never fires, as none of its months has such a day")
	}
	return notes
}
