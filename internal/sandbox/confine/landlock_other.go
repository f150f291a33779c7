//go:build !linux

package confine

import (
	"errors"
	"os"
)

func kernelABI() int { return -1 }

func newRuleset(int, Paths, []string) (*os.File, error) { return nil, errors.ErrUnsupported }
