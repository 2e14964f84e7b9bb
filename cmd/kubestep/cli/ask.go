package cli

import (
	"bufio"
	"context"
	"os"
	"strings"

	"golang.org/x/term"
)

func (a *app) canAsk() bool {
	file, ok := a.streams.In.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// ask puts a question on the terminal. A hang-up or an interrupt is a no.
func (a *app) ask(ctx context.Context, question string, byDefault bool) bool {
	choices := "y/N"
	if byDefault {
		choices = "Y/n"
	}
	a.stderr.Printf("%s [%s] ", question, choices)
	answers := make(chan bool, 1)
	go func() {
		line, err := bufio.NewReader(a.streams.In).ReadString('\n')
		answer := strings.ToLower(strings.TrimSpace(line))
		answers <- err == nil && (answer == "y" || answer == "yes" || answer == "" && byDefault)
	}()
	select {
	case yes := <-answers:
		return yes
	case <-ctx.Done():
		a.stderr.Printf("\n")
		return false
	}
}
