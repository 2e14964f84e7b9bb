package mask

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest/internal/source"
)

// secretField matches a key whose value is a secret, and that value if it is quoted on the same line. The patterns
// work on lines and not on parsed YAML, because a file that does not parse is shown too.
var secretField = regexp.MustCompile(`(?i)(?:^|[\s{,])(["']?(?:value|staticPodURLHeader|` + secretName + `)["']?)\s*:[ \t]*` +
	`("(?:[^"\\]|\\.)*"|'(?:[^']|'')*')?`)

// keyOfAnySize is for an encryption configuration, in which a mistyped field may still hold a key.
var keyOfAnySize = regexp.MustCompile(`[A-Za-z0-9+/]{16,}=*`)

const encryptionKind = "EncryptionConfig"

var lineEnd = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// linesOf splits a file into lines in UTF-8, as the YAML parser counts them.
func linesOf(data []byte) []string { return lineEnd.Split(source.Text(data), -1) }

// Document returns the lines of a manifest or a configuration file, with the secrets hidden.
func (m Masker) Document(data []byte) []string { return m.maskLines(linesOf(data)) }

func (m Masker) maskLines(lines []string) []string {
	masked := maskFields(lines)
	for i, line := range masked {
		masked[i] = m.Text(line)
	}
	return masked
}

func maskFields(lines []string) []string {
	holdsKeys := slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, encryptionKind) })
	masked := make([]string, len(lines))
	// A value continues on the lines that are indented beyond its key, if there is one.
	keyColumn := math.MaxInt
	for i, line := range lines {
		end := len(strings.TrimRight(line, " \t\r\n"))
		indent := min(end, len(line)-len(strings.TrimLeft(line, " \t")))
		if indent > keyColumn || indent == end {
			masked[i] = cover(line, [][2]int{{indent, end}})
			continue
		}
		keyColumn = math.MaxInt
		var spans [][2]int
		for _, match := range secretField.FindAllStringSubmatchIndex(line, -1) {
			if match[4] >= 0 {
				spans = append(spans, [2]int{match[4] + 1, match[5] - 1})
				continue
			}
			spans, keyColumn = append(spans, [2]int{min(match[1], end), end}), match[2]
			if strings.ContainsAny(line[:match[2]], "{[") {
				keyColumn = indent
			}
			break
		}
		for _, match := range keyOfAnySize.FindAllStringIndex(line, -1) {
			if holdsKeys && !strings.HasPrefix(line[match[0]:], encryptionKind) {
				spans = append(spans, [2]int(match))
			}
		}
		masked[i] = cover(line, spans)
	}
	return masked
}

// shownKind matches the kinds of configuration whose secrets are all in fields that this package knows.
var shownKind = regexp.MustCompile(`["']?\bkind["']?\s*:\s*["']?(Policy|Pod|DaemonSet|Deployment|Service|\w*Role|\w*Configuration|EncryptionConfig)\b`)

// Shown reports whether a file other than a manifest may be printed at all. Keys, certificates, kubeconfig files,
// token files and the files of other programs may not.
func Shown(data []byte) bool { return len(data) == 0 || shownKind.MatchString(source.Text(data)) }
