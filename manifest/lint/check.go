package lint

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/internal/source"
	"kubestep/manifest/mask"
)

// Options says what to check the files against. The zero value checks each at the version in its image's tag, and
// reads no other file.
type Options struct {
	// Kubernetes and Etcd, when set, replace the versions in the tags.
	Kubernetes, Etcd manifest.Version
	// Host is the node's root file system, such as os.DirFS("/"). When it is nil,
	// the rules about host paths, certificates and configuration files do not run.
	Host fs.FS
	// HostIsCopy says that Host is a copy of a node's files, such as one in a repository. It may leave out all the keys.
	HostIsCopy bool
	// Now is when certificates must be valid. The zero value means the present.
	Now time.Time
}

// Check returns every finding for the files of one directory, which must be in the
// order of manifest.ReadDir. Findings come file by file and line by line.
func Check(files []manifest.File, opts Options) []Finding {
	var findings []Finding
	for i := range files {
		for _, r := range checkFile(files, i, opts) {
			findings = append(findings, r.Finding)
		}
	}
	return findings
}

// A checker examines one file.
type checker struct {
	opts      Options
	directory []manifest.File
	file      manifest.File
	component manifest.Component
	document  *source.Document
	target    target
	arguments arguments
	results   []*result
}

// A result is a finding, with the repair that Fix may make for it.
type result struct {
	Finding
	repair *repair
	// data is the content of the configuration file that the finding is in, if it is not in the manifest.
	data []byte
	// hideSource keeps the line out of the output, since any part of it may be a key.
	hideSource bool
}

func checkFile(files []manifest.File, index int, opts Options) []*result {
	c := &checker{opts: opts, directory: files, file: files[index]}
	c.component = c.file.Component()
	c.checkDuplicatePod(index)
	if c.checkCounts() && c.checkSyntax() {
		c.component = c.file.Component()
		c.checkPod()
		c.checkHostVolumes()
		if c.component.IsControlPlane() {
			c.checkComponent()
		}
	}
	results := slices.DeleteFunc(c.results, (*result).silenced)
	for _, r := range results {
		r.Component = c.component
	}
	c.maskSecrets(results...)
	order := func(r *result) string { // the manifest itself comes before the files that it names
		if r.File == c.file.Name() {
			return ""
		}
		return r.File
	}
	slices.SortStableFunc(results, func(a, b *result) int {
		return cmp.Or(cmp.Compare(order(a), order(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return results
}

func (c *checker) checkComponent() {
	c.checkPullPolicy()
	c.chooseTarget()
	c.checkImage()
	c.checkHostNetwork()
	if !c.parseArguments() {
		return
	}
	c.checkDuplicateFlags()
	if c.target.covered {
		c.checkFlagNames()
		c.checkValues()
		c.checkGates()
		c.checkAdmissionPlugins()
		c.checkAPIs()
		c.checkControllers()
		c.checkGateRequirements()
		c.checkEmulation()
	}
	if !c.configuredElsewhere() {
		c.checkStartUp()
		c.checkRelations()
		c.checkPaths()
		c.checkCertificates()
		c.checkConfigs()
		c.checkProbes()
	}
	c.checkValueSpelling()
}

// maskSecrets comes after the search for comments that silence a finding, since it may hide them.
func (c *checker) maskSecrets(results ...*result) {
	if len(results) == 0 {
		return
	}
	type maskedFile struct {
		mask.Masker
		lines []string
	}
	ofManifest := mask.For(c.file)
	files := map[string]maskedFile{c.file.Name(): {ofManifest, ofManifest.Document(c.file.Data)}}
	for _, r := range results {
		file, known := files[r.File]
		if !known {
			file = maskedFile{ofManifest.With(r.data), ofManifest.Document(r.data)}
			files[r.File] = file
		}
		r.Message, r.Hint = file.Text(r.Message), file.Text(r.Hint)
		if r.repair != nil {
			r.repair.description = file.Text(r.repair.description)
		}
		if r.hideSource {
			r.Source = ""
		} else if r.Source != "" {
			r.Source = file.lines[min(r.Line, len(file.lines))-1]
		}
	}
}

// report adds a finding in the manifest.
func (c *checker) report(rule Rule, severity Severity, at source.Position, format string, args ...any) *result {
	r := &result{Finding: Finding{
		Rule: rule, Severity: severity, File: c.file.Name(), Line: at.Line, Column: at.Column,
		Message: fmt.Sprintf(format, args...),
	}}
	if at.Line > 0 {
		r.Source = c.doc().Line(at.Line)
	}
	c.results = append(c.results, r)
	return r
}

func (r *result) hint(format string, args ...any) *result {
	r.Hint = fmt.Sprintf(format, args...)
	return r
}

func (c *checker) doc() *source.Document {
	if c.document == nil {
		c.document, _ = source.Parse(c.file.Data) // checkSyntax reports what the kubelet would say
	}
	return c.document
}

// errorIf is Error when a fault is certain to stop the pod, and otherwise Warning.
func errorIf(certain bool) Severity {
	if certain {
		return Error
	}
	return Warning
}
