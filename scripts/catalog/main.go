//go:build linux

// Catalog writes the files under manifest/catalog/data by questioning real
// Kubernetes and etcd binaries. docs/adding-a-release.md describes its use.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"kubestep/manifest"
)

const usage = `usage: go run ./scripts/catalog -source TEXT [-out DIR] kubernetes BINDIR
       go run ./scripts/catalog -source TEXT [-out DIR] etcd BINARY
       go run ./scripts/catalog -source TEXT [-out DIR] past BINDIR...
       go run ./scripts/catalog -source TEXT [-out DIR] derive TABLEDIR VERSION...`

var kubernetesComponents = []manifest.Component{manifest.APIServer, manifest.ControllerManager, manifest.Scheduler}

func main() {
	log.SetFlags(0)
	source := flag.String("source", "", "where the binaries came from, recorded in the file")
	out := flag.String("out", "manifest/catalog/data", "directory to write to")
	flag.Parse()
	if *source == "" || flag.NArg() < 2 {
		log.Fatal(usage)
	}
	if err := generate(flag.Arg(0), flag.Args()[1:], *source, *out); err != nil {
		log.Fatal(err)
	}
}

func generate(mode string, paths []string, source, out string) error {
	scratch, err := os.MkdirTemp("", "catalog")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	var tables []*table
	switch mode {
	case "kubernetes":
		tables = make([]*table, 1)
		tables[0], err = kubernetesTable(paths[0], scratch)
	case "etcd":
		tables = make([]*table, 1)
		tables[0], err = etcdTable(paths[0], scratch)
	case "past":
		tables, err = pastTables(paths, scratch)
	case "derive":
		tables, err = derivedTables(paths[0], paths[1:], out)
	default:
		err = fmt.Errorf("unknown mode %q\n%s", mode, usage)
	}
	if err != nil {
		return err
	}
	for _, t := range tables {
		path := filepath.Join(out, t.name+".tsv")
		if err := os.WriteFile(path, t.render(source), 0o644); err != nil {
			return err
		}
		log.Printf("wrote %s", path)
	}
	return nil
}

func kubernetesTable(dir, scratch string) (*table, error) {
	programs, err := openKubernetes(dir, scratch)
	if err != nil {
		return nil, err
	}
	t := newTable("kubernetes", programs[manifest.APIServer].version)
	gates, err := reportedGates(programs[manifest.Scheduler], programs[manifest.ControllerManager])
	if err != nil {
		return nil, err
	}
	for _, component := range kubernetesComponents {
		p := programs[component]
		if err := errors.Join(addFlags(t, p), addGates(t, p, gates), addNames(t, p), addConfigs(t, p)); err != nil {
			return nil, fmt.Errorf("%s: %w", p.path, err)
		}
	}
	return t, nil
}

func etcdTable(path, scratch string) (*table, error) {
	p, err := open(manifest.Etcd, path, scratch)
	if err != nil {
		return nil, err
	}
	t := newTable("etcd", p.version)
	return t, errors.Join(addFlags(t, p), addGates(t, p, nil))
}

func openKubernetes(dir, scratch string) (map[manifest.Component]*program, error) {
	programs := map[manifest.Component]*program{}
	for _, component := range kubernetesComponents {
		p, err := open(component, filepath.Join(dir, string(component)), scratch)
		if err != nil {
			return nil, err
		}
		programs[component] = p
	}
	return programs, nil
}
