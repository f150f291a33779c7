// Package proctable finds the members of a process tree in the system's process table.
//
// The supervisor imports it, so on Linux it must keep to the few packages that the supervisor may.
package proctable

import "strconv"

// MarkVariable is in the environment of a tree's processes. It finds them when the line of
// parents no longer does.
const MarkVariable = "PILOOP_TREE"

// Process is one row of the table.
type Process struct {
	ID
	Parent int
	Name   string
}

// ID tells a process from a later one that reuses its pid.
type ID struct {
	PID     int
	Started int64
}

func (p Process) String() string { return p.Name + " (pid " + strconv.Itoa(p.PID) + ")" }

// family returns the roots and all their descendants, parents first.
func family(table []Process, isRoot func(Process) bool) []Process {
	var members []Process
	children := map[int][]Process{}
	for _, process := range table {
		if isRoot(process) {
			members = append(members, process)
		} else {
			children[process.Parent] = append(children[process.Parent], process)
		}
	}
	for i := 0; i < len(members); i++ {
		for _, child := range children[members[i].PID] {
			if child.Started >= members[i].Started { // Else its parent's pid has been reused.
				members = append(members, child)
			}
		}
	}
	return members
}
