package mask

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kubestep/manifest"
	"kubestep/manifest/internal/source"
)

// Diff returns the unified diff between two contents of a file, for reading. Nil stands for a file that does not
// exist. A secret that changes shows as a removed and an added line of asterisks.
func Diff(name string, before, after []byte) string {
	m := For(manifest.Parse(name, before), manifest.Parse(name, after))
	a, b := readableLines(before), readableLines(after)
	diff := unified(name, before, after, strings.Join(a, ""), strings.Join(b, ""), udiff.DefaultContextLines)
	return maskDiff(diff, m.maskLines(a), m.maskLines(b))
}

// Texts returns both contents of a file for a program that makes its own diff. Each line whose secret has changed gets
// a comment, without which the two might not differ.
func Texts(before, after []byte) (maskedBefore, maskedAfter string) {
	m := For(manifest.Parse("", before), manifest.Parse("", after))
	a, b := readableLines(before), readableLines(after)
	masked, old := m.maskLines(b), map[string]bool{}
	for _, line := range a {
		old[line] = true
	}
	for i, line := range b {
		if masked[i] != line && !old[line] {
			masked[i] = strings.TrimRight(masked[i], "\r\n") + "  # changed\n"
		}
	}
	return strings.Join(m.maskLines(a), ""), strings.Join(masked, "")
}

// readableLines keeps the line ends. It turns those that a diff does not know into "\n".
func readableLines(data []byte) []string {
	return slices.Collect(strings.Lines(lineEnd.ReplaceAllStringFunc(source.Text(data), func(end string) string {
		if end == "\r\n" {
			return end
		}
		return "\n"
	})))
}

// ErrSecretOnChangedLine says that no patch can be made without printing a secret that is not part of the change.
var ErrSecretOnChangedLine = errors.New("a line that changes also holds a secret, which a patch would have to show")

// Patch returns the unified diff that `patch -p1` applies. It has as much context as shows no secret. A secret that
// itself changes is in it, as it must be.
func Patch(name string, before, after []byte) (string, error) {
	m := For(manifest.Parse(name, before), manifest.Parse(name, after))
	a, b := readableLines(before), readableLines(after)
	maskedA, maskedB := m.maskLines(a), m.maskLines(b)
	hasSecrets := !slices.Equal(a, maskedA) || !slices.Equal(b, maskedB)
	// The lines that patch sees are the readable ones, unless the file is UTF-16 or has other line ends.
	sameLines := func(lines []string, data []byte) bool {
		return strings.Join(lines, "") == strings.TrimPrefix(string(data), "\ufeff")
	}
	if hasSecrets && (!sameLines(a, before) || !sameLines(b, after)) {
		return "", errors.New("the file holds a secret, and is not UTF-8 with ordinary line ends")
	}

	for context := udiff.DefaultContextLines; ; context-- {
		diff := unified(name, before, after, string(before), string(after), context)
		if !hasSecrets {
			return diff, nil
		}
		secrets := map[byte][]string{}
		eachLine(diff, func(sign byte, i, j int) string {
			if sign == '+' {
				secrets[sign] = append(secrets[sign], hidden(b[j], maskedB[j])...)
			} else {
				secrets[sign] = append(secrets[sign], hidden(a[i], maskedA[i])...)
			}
			return ""
		})
		slices.Sort(secrets['+'])
		unchanged := func(secret string) bool { _, found := slices.BinarySearch(secrets['+'], secret); return found }
		if slices.ContainsFunc(secrets['-'], unchanged) {
			return "", ErrSecretOnChangedLine
		}
		if len(secrets[' ']) == 0 {
			return diff, nil
		}
	}
}

func unified(name string, before, after []byte, a, b string, context int) string {
	label := func(prefix string, data []byte) string {
		if data == nil {
			return "/dev/null"
		}
		return quoteName(prefix + strings.TrimPrefix(name, "/"))
	}
	diff, err := udiff.ToUnified(label("a/", before), label("b/", after), a, udiff.Lines(a, b), context)
	if err != nil {
		panic(err) // the edits were computed from this very text
	}
	if context == 0 {
		return markEmptyRanges(diff)
	}
	return diff
}

var hunk = regexp.MustCompile(`(?m)^@@ -(\d+)(\S*) \+(\d+)(\S*) @@\n((?:[-+\\].*\n)*)`)

// markEmptyRanges corrects the headers of hunks that only add or only remove. udiff writes their empty side as if it
// were the line that follows, and patch wants the line before and a count of 0.
func markEmptyRanges(diff string) string {
	return hunk.ReplaceAllStringFunc(diff, func(text string) string {
		parts := hunk.FindStringSubmatch(text)
		body := parts[5]
		side := func(sign, start, count string) string {
			if line, _ := strconv.Atoi(start); count == "" && !strings.Contains("\n"+body, "\n"+sign) {
				return fmt.Sprintf("%s%d,0", sign, line-1)
			}
			return sign + start + count
		}
		return fmt.Sprintf("@@ %s %s @@\n%s", side("-", parts[1], parts[2]), side("+", parts[3], parts[4]), body)
	})
}

func maskDiff(diff string, before, after []string) string {
	return eachLine(diff, func(sign byte, i, j int) string {
		if sign == '+' {
			return after[j]
		}
		return before[i]
	})
}

var hunkHeader = regexp.MustCompile(`^@@ -(\d+)\S* \+(\d+)`)

// eachLine returns a diff with the text of each line replaced. The function gets the line's sign, and its index before
// and after the change.
func eachLine(diff string, replace func(sign byte, before, after int) string) string {
	var out strings.Builder
	i, j, inHunk := 0, 0, false
	for line := range strings.Lines(diff) {
		if header := hunkHeader.FindStringSubmatch(line); header != nil {
			i, _ = strconv.Atoi(header[1])
			j, _ = strconv.Atoi(header[2])
			inHunk = true
		} else if sign := line[0]; inHunk && sign != '\\' {
			line = string(sign) + strings.TrimSuffix(replace(sign, i-1, j-1), "\n") + "\n"
			if sign != '+' {
				i++
			}
			if sign != '-' {
				j++
			}
		}
		out.WriteString(line)
	}
	return out.String()
}

// quoteName writes an awkward file name in the C quoting that patch understands.
func quoteName(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		if b < ' ' || b == '"' || b == '\\' || b == 0x7f {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}
