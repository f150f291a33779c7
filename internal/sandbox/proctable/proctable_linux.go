package proctable

import (
	"bytes"
	"os"
	"strconv"
)

func list() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var table []Process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if process, found := find(pid); found {
				table = append(table, process)
			}
		}
	}
	return table, nil
}

func find(pid int) (Process, bool) { return parseStat(pid, procFile(pid, "stat")) }

func environment(pid int) []byte { return procFile(pid, "environ") }

// procFile is empty for a process that has ended or that belongs to another user.
func procFile(pid int, name string) []byte {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return content
}

// parseStat reads "pid (name) state parent …", where a process can put anything in its name.
func parseStat(pid int, stat []byte) (Process, bool) {
	const parentField, startedField = 1, 19
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := bytes.Fields(stat[end+1:])
	if open < 0 || end < open || len(fields) <= startedField {
		return Process{}, false
	}
	parent, _ := strconv.Atoi(string(fields[parentField]))
	started, _ := strconv.ParseInt(string(fields[startedField]), 10, 64)
	return Process{ID: ID{pid, started}, Parent: parent, Name: string(stat[open+1 : end])}, true
}
