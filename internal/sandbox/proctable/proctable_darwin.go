package proctable

import "golang.org/x/sys/unix"

func list() ([]Process, error) {
	rows, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make([]Process, len(rows))
	for i := range rows {
		table[i] = fromKernel(&rows[i])
	}
	return table, err
}

func find(pid int) (Process, bool) {
	row, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Process{}, false
	}
	return fromKernel(row), true
}

// environment includes the arguments. It is empty for a process that belongs to another user.
func environment(pid int) []byte {
	content, _ := unix.SysctlRaw("kern.procargs2", pid)
	return content
}

func fromKernel(row *unix.KinfoProc) Process {
	return Process{
		ID:     ID{int(row.Proc.P_pid), row.Proc.P_starttime.Nano()},
		Parent: int(row.Eproc.Ppid),
		Name:   unix.ByteSliceToString(row.Proc.P_comm[:]),
	}
}
