// Command bench times kubeadm and kubestep on fresh, identical lab nodes under load. See docs/benchmarks.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

type settings struct {
	scenarios []scenario
	tools     []tool
	runs      int
	file      string
	picture   string
}

func main() {
	s, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (settings, error) {
	var s settings
	var all []string
	for _, scenario := range scenarios {
		all = append(all, scenario.name)
	}
	scenarioNames := flag.String("scenario", strings.Join(all, ","), "the scenarios to run")
	toolNames := flag.String("tool", "kubeadm,kubestep", "the tools to run")
	flag.IntVar(&s.runs, "n", 3, "runs of each tool in each scenario")
	flag.StringVar(&s.file, "results", "bin/bench.jsonl", "raw results; runs found here are not repeated")
	flag.StringVar(&s.picture, "picture", "", "also draw the timelines into this SVG file")
	flag.Parse()
	if s.runs < 1 || flag.NArg() > 0 {
		return s, errors.New("want -n of 1 or more, and no arguments but flags")
	}
	for name := range strings.SplitSeq(*scenarioNames, ",") {
		scenario, ok := scenarioNamed(name)
		if !ok {
			return s, fmt.Errorf("no scenario %q among %s", name, flag.Lookup("scenario").DefValue)
		}
		s.scenarios = append(s.scenarios, scenario)
	}
	for name := range strings.SplitSeq(*toolNames, ",") {
		if tool(name) != kubeadm && tool(name) != kubestep {
			return s, fmt.Errorf("no tool %q among %s", name, flag.Lookup("tool").DefValue)
		}
		s.tools = append(s.tools, tool(name))
	}
	return s, nil
}

// The tools take turns, so that a change in the machine's speed falls on both.
func run(s settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	done, err := readResults(s.file)
	if err != nil {
		return err
	}
	if len(done) > 0 {
		fmt.Fprintf(os.Stderr, "bench: keeping the %d runs in %s; delete it to start afresh\n", len(done), s.file)
	}
	for round := 1; round <= s.runs; round++ {
		for _, scenario := range s.scenarios {
			for _, tool := range s.tools {
				scenario := scenario.runBy(tool)
				if len(done.of(scenario, tool)) >= round {
					continue
				}
				fmt.Fprintf(os.Stderr, "bench: %s, %s, run %d of %d\n", scenario.name, tool, round, s.runs)
				var r result
				err := try(func(t *trial) { r = measure(t, scenario, tool) })
				if ctx.Err() != nil {
					return fmt.Errorf("interrupted; the same command resumes from %s", s.file)
				}
				if err != nil {
					return err
				}
				if err := appendResult(s.file, r); err != nil {
					return err
				}
				done = append(done, r)
			}
		}
	}
	if s.picture != "" {
		if err := os.WriteFile(s.picture, []byte(picture(s, done)), 0o644); err != nil {
			return err
		}
	}
	return report(os.Stdout, s, done)
}
