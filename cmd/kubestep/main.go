// Command kubestep upgrades a kubeadm control plane one proved step at a time.
package main

import (
	"os"

	"kubestep/cmd/kubestep/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
