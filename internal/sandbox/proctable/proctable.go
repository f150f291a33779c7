// Package proctable finds the members of a process tree in the system's process table.
//
// The supervisor imports it, so on Linux it must import as little as the supervisor does.
package proctable

import "strconv"

// MarkVariable is in the environment of a tree's processes. It identifies them when their
// parents have died.
const MarkVariable = "PILOOP_TREE"

// Process is one row of the table.
type Process struct {
	ID
	Parent int
	Name   string
}

// ID distinguishes a process from a later one that reuses its pid.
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
			if child.Started >= members[i].Started { // An older process had another parent with this pid.
				members = append(members, child)
			}
		}
	}
	return members
}
