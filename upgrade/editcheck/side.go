package editcheck

import (
	"crypto/x509"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
)

// A Side is a manifest together with the files that it names.
type Side struct {
	manifest.File
	// Files are by path in the container. A file whose content is not known is missing.
	Files map[string][]byte
}

// NewSide reads a manifest's inputs with a function that returns nil for a content that is not known.
func NewSide(file manifest.File, inputs []lint.Input, read func(onNode string) []byte) Side {
	side := Side{File: file, Files: map[string][]byte{}}
	for _, input := range inputs {
		if data := read(input.OnNode); data != nil {
			side.Files[input.InContainer] = data
		}
	}
	return side
}

func (s Side) flag(name string) string {
	value, _ := s.Flag(name)
	if s.Component() == manifest.Etcd && value == "" {
		return argv.Environment(s.Container())["ETCD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))]
	}
	return value
}

func (s Side) isOn(name string) bool {
	on, _ := strconv.ParseBool(s.flag(name))
	return on
}

// values returns every value of a flag that may be repeated.
func (s Side) values(name string) []string { return argv.Resolve(s.Container()).Values(name) }

// list returns the items of a flag that takes a list.
func (s Side) list(name string) []string {
	values := s.values(name)
	if values == nil {
		values = []string{s.flag(name)}
	}
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// content returns the file that a flag names. It is known to be nothing if the flag is not set.
func (s Side) content(name string) (data []byte, known bool) {
	path := s.flag(name)
	data = s.Files[s.AbsPath(path)]
	return data, path == "" || data != nil
}

// decode reads the configuration file that a flag names. It reports whether that is known, and decodes.
func decode[T any](s Side, name string) (config T, ok bool) {
	data, known := s.content(name)
	return config, known && yaml.Unmarshal(data, &config) == nil
}

func (s Side) certificates(name string) []*x509.Certificate {
	data, _ := s.content(name)
	certificates, _ := cert.ParseCertsPEM(data) // lint reports a file that holds none
	return certificates
}

// missing returns the items of before that after lacks.
func missing(before, after []string) []string {
	return slices.DeleteFunc(slices.Clone(before), func(item string) bool { return slices.Contains(after, item) })
}
