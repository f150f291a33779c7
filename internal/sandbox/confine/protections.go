package confine

import "slices"

// The versions of Landlock that matter.
const (
	// Version 1 forbids moving a file between directories, which ordinary work needs.
	usableABI = 2
	// Before version 3, any file can be truncated.
	filesABI       = 3
	scopesABI      = 6
	unixSocketsABI = 9
)

// Files names the protection without which no Turn runs by default.
const Files = "files"

// Protection is one thing that confinement keeps a process from doing.
type Protection struct {
	Name string
	// Without says what the agent can do where the protection is missing.
	Without string
	// Needs says where it is available.
	Needs  string
	Active bool

	minABI int
}

var protections = []Protection{
	{
		Name: Files, minABI: filesABI, Needs: "Linux 6.2 or later with Landlock",
		Without: "read, change or empty files outside its workspace",
	},
	{
		Name: "processes", minABI: usableABI, Needs: "Linux 5.19 or later with Landlock",
		Without: "read the memory and environment of other processes",
	},
	{
		Name: "capabilities", minABI: 0, Needs: "Linux",
		Without: "use the privileges of the node agent",
	},
	{
		Name: "signals", minABI: scopesABI, Needs: "Linux 6.12 or later with Landlock",
		Without: "signal the node agent and other processes of its user",
	},
	{
		Name: "abstract-sockets", minABI: scopesABI, Needs: "Linux 6.12 or later with Landlock",
		Without: "connect to abstract Unix sockets, such as an X server's",
	},
	{
		Name: "unix-sockets", minABI: unixSocketsABI, Needs: "a Linux with version 9 of Landlock",
		Without: "connect to Unix sockets that its user can, such as Docker's or an SSH agent's",
	},
}

// Protections lists all protections, and says which are active on this host.
func (h Host) Protections() []Protection {
	all := slices.Clone(protections)
	for i := range all {
		all[i].Active = h.abi >= all[i].minABI
	}
	return all
}

// ConfinesFiles reports whether the protection Files is active.
func (h Host) ConfinesFiles() bool { return h.abi >= filesABI }
