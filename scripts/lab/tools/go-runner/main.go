// Go-runner is the entry point of the lab's Kubernetes images, with the flags that it has in the official ones.
// It runs a program, and can send the output to a file.
package main

import (
	"flag"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

func main() {
	logFile := flag.String("log-file", "", "append the output to this file")
	alsoStdout := flag.Bool("also-stdout", false, "with --log-file, print the output too")
	redirectStderr := flag.Bool("redirect-stderr", true, "treat standard error as standard output")
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatal("not enough arguments to run")
	}

	cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if *logFile != "" {
		file, err := os.OpenFile(*logFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			log.Fatal(err)
		}
		if cmd.Stdout = file; *alsoStdout {
			cmd.Stdout = io.MultiWriter(os.Stdout, file)
		}
	}
	if *redirectStderr {
		cmd.Stderr = cmd.Stdout
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received) // it may have exited
		}
	}()
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
}
