package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

// numberIn returns the number that follows the label at the beginning of a line.
func numberIn(text []byte, label string) float64 {
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(label) + `\s+(\S+)`).FindSubmatch(text)
	if match == nil {
		check(fmt.Errorf("there is no %s", label))
	}
	return must(strconv.ParseFloat(string(match[1]), 64))
}

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// megabytes reads a size from a file in /proc, which gives sizes in kilobytes.
func megabytes(pid int, file, label string) float64 {
	return numberIn(must(os.ReadFile(procFile(pid, file))), label) / 1024
}

// privateMegabytes is the memory that the process shares with no other.
func privateMegabytes(pid int) float64 {
	return megabytes(pid, "smaps_rollup", "Private_Clean:") + megabytes(pid, "smaps_rollup", "Private_Dirty:")
}

func (s *server) residentMegabytes() float64 { return megabytes(s.Process.Pid, "status", "VmRSS:") }
func (s *server) peakMegabytes() float64     { return megabytes(s.Process.Pid, "status", "VmHWM:") }

// peakGrowth returns how many megabytes more the server held at its peak during the work.
func (s *server) peakGrowth(work func()) float64 {
	const resetPeak = "5"
	before := s.residentMegabytes()
	check(os.WriteFile(procFile(s.Process.Pid, "clear_refs"), []byte(resetPeak), 0))
	work()
	return s.peakMegabytes() - before
}

// processorTime is what the server has used so far, without its children.
func (s *server) processorTime() time.Duration {
	const tick = 10 * time.Millisecond
	fields := strings.Fields(string(must(os.ReadFile(procFile(s.Process.Pid, "stat")))))
	user := must(strconv.Atoi(fields[13]))
	system := must(strconv.Atoi(fields[14]))
	return time.Duration(user+system) * tick
}

func (s *server) descendants() []proctable.Process {
	return must(proctable.Family(func(p proctable.Process) bool { return p.Parent == s.Process.Pid }))
}
