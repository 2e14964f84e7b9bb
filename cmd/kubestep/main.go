// Command kubestep upgrades a kubeadm control plane one proved step at a time.
package main

import (
	"log"
	"os"

	"kubestep/cmd/kubestep/cli"
	"kubestep/node/rehearsal"
)

func main() {
	if isHelper, err := rehearsal.RunHelper(); err != nil {
		log.Fatal(err)
	} else if !isHelper {
		os.Exit(cli.Run(os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
	}
}
