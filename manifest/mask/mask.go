// Package mask hides secrets in what kubestep prints, and makes diffs that show none.
//
// A secret is the value of an environment variable, of a flag or field that is named like one, or of a password in a
// URL. Each of its characters becomes an asterisk, so that lines and columns stay as they are.
package mask

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// A Masker hides secrets by their place in a text, and by the values that it has been shown. The zero value knows none.
type Masker struct{ values []string }

const (
	secretName = `[\w.-]*(?:token|password|passwd|passphrase|secret|(?:api|access|secret)[-_]?key|key-data)`
	// A shorter value, such as "true", would hide words that have nothing to do with it.
	shortestValue, shortestNamedSecret = 8, 4
)

var (
	isSecretName = regexp.MustCompile(`(?i)^` + secretName + `$`)
	isPath       = regexp.MustCompile(`^(/[\w.-]+){2,}/?$`)

	// In each of these the secret is the last group that matches.
	inText = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(?:^|[\s"'\[,])--?` + secretName + `=(?:"([^"]*)"|'([^']*)'|([^\s"']+))`),
		regexp.MustCompile(`(?i)(?:^|[\s"'\[,])--` + secretName + ` +([^\s"'-][^\s"']*)`),
		regexp.MustCompile(`(?i)"` + secretName + `\\*"\s*:\s*\\*"([^"\\]+)`),
		regexp.MustCompile(`://[^\s/:@]*:([^\s/@]+)@`),
		regexp.MustCompile(`(?i)\bauthorization: *(?:bearer|basic) +([\w.~+/=-]+)`),
		regexp.MustCompile(`\beyJ[\w-]+\.([\w-]+\.[\w-]+)`),                                 // a JSON Web Token
		regexp.MustCompile(`([A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{43}=)(?:$|[^\w/"'.-]|["'])`), // an encryption key
		regexp.MustCompile(`,Value:(.*?),ValueFrom:`),                                       // a container, as the kubelet logs it
	}
)

// For returns a Masker that knows the secrets of some manifests.
func For(files ...manifest.File) Masker {
	var m Masker
	for _, file := range files {
		if file.Pod == nil {
			m = m.With(file.Data)
			continue
		}
		// Every output names the pod and its images.
		public := fmt.Sprint(file.PodID(), file.Images())
		for _, container := range slices.Concat(file.Pod.Spec.InitContainers, file.Pod.Spec.Containers) {
			for _, variable := range container.Env {
				if !strings.Contains(public, variable.Value) {
					m.add(variable.Name, variable.Value)
				}
			}
			words := argv.Words(container)
			for i, word := range words {
				name, value, joined := strings.Cut(strings.TrimLeft(word.Text, "-"), "=")
				if !joined && i+1 < len(words) && !words[i+1].IsFlag() {
					value = words[i+1].Text
				}
				if word.IsFlag() && isSecretName.MatchString(name) {
					m.add(name, value)
				}
			}
		}
	}
	return m
}

// With returns a Masker that also knows the secrets in the fields of a file.
func (m Masker) With(data []byte) Masker {
	m.values = slices.Clone(m.values)
	lines := linesOf(data)
	for i, masked := range maskFields(lines) {
		for _, secret := range hidden(lines[i], masked) {
			m.add("", secret)
		}
	}
	return m
}

func (m *Masker) add(name, value string) {
	// Real pods have a few dozen. A file with more is masked by place alone, so that the time stays linear.
	const mostValues = 1000
	shortest := shortestValue
	if isSecretName.MatchString(name) {
		shortest = shortestNamedSecret
	}
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= shortest && !isPath.MatchString(line) && len(m.values) < mostValues {
			quoted := strconv.Quote(line) // as an error message or a JSON log has it
			m.values = append(m.values, line, quoted[1:len(quoted)-1])
		}
	}
}

// Text hides the secrets in a message or a log line.
func (m Masker) Text(text string) string {
	var spans [][2]int
	for _, pattern := range inText {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			for match[len(match)-1] < 0 {
				match = match[:len(match)-2]
			}
			spans = append(spans, [2]int(match[len(match)-2:]))
		}
	}
	for _, value := range m.values {
		for at := 0; ; at += len(value) {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			at += i
			spans = append(spans, [2]int{at, at + len(value)})
		}
	}
	return cover(text, spans)
}

// Flag returns a flag's values for a message.
func Flag(name string, values []string) string {
	text := strings.Join(values, " and ")
	if isSecretName.MatchString(name) {
		return cover(text, [][2]int{{0, len(text)}})
	}
	return text
}

// Lines is Text for each line of a log.
func (m Masker) Lines(lines []string) []string {
	var masked []string
	for _, line := range lines {
		masked = append(masked, m.Text(line))
	}
	return masked
}

// cover replaces each character within the spans, which are in bytes and may overlap.
func cover(text string, spans [][2]int) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	var out strings.Builder
	end := 0
	for _, span := range spans {
		start := max(span[0], end)
		out.WriteString(text[end:start])
		end = max(span[1], start)
		out.WriteString(strings.Repeat("*", utf8.RuneCountInString(text[start:end])))
	}
	return out.String() + text[end:]
}

// hidden returns the parts of a line that its masked form hides.
func hidden(line, masked string) []string {
	if line == masked {
		return nil
	}
	letters, stars := []rune(line), []rune(masked)
	for i := range letters {
		if i >= len(stars) || stars[i] != '*' {
			letters[i] = 0
		}
	}
	return strings.FieldsFunc(string(letters), func(r rune) bool { return r == 0 })
}
