// Command piloop runs the Pi coding agent as Kubernetes resources.
package main

import (
	"os"

	"github.com/piloop/piloop/internal/ui/cli"
)

func main() { os.Exit(cli.Main()) }
