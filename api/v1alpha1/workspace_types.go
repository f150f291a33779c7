package v1alpha1

// Workspace is what a Session's work directory begins with.
type Workspace struct {
	// repositories are each cloned once, into a directory of their name.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Repositories []Repository `json:"repositories,omitempty"`

	// files are written after the repositories, and may lie within them. Together they have at most 1 MiB.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.map(f, has(f.content) ? size(bytes(f.content)) : 0).sum() <= 1048576",message="have over 1 MiB together; put large files in a repository, or have setup fetch them"
	// +optional
	Files []File `json:"files,omitempty"`

	// setup is a shell script that runs before the first Turn, confined like the agent: in the
	// repository if there is just one, and else in the work directory. It is repeated until it
	// succeeds, and may take an hour.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Setup string `json:"setup,omitempty"`
}

// Repository is a git repository in a workspace. Its submodules and LFS content are not fetched.
//
// +kubebuilder:validation:XValidation:rule="has(self.url) || (has(self.upload) && self.upload)",fieldPath=".url",message="is required; to work on a local checkout, use piloop run --repo"
// +kubebuilder:validation:XValidation:rule="!has(self.url) || !self.url.matches('^(https?://[^/]*@|ssh://[^/@]*:[^/]*@)')",fieldPath=".url",message="must not hold a credential; put it in a Secret, and name that in secretName"
// +kubebuilder:validation:XValidation:rule="!has(self.url) || self.url.matches('^((https?|ssh)://[^-/]|file:///|/|[A-Za-z0-9_][-A-Za-z0-9_.@]*:([^:/]|/[^/]))[^[:cntrl:]]*$')",fieldPath=".url",message="must be like https://host/app.git, git@host:app.git, ssh://host/app.git or an absolute path on the node"
// +kubebuilder:validation:XValidation:rule="!has(self.upload) || !self.upload || (!has(self.ref) && !has(self.depth))",fieldPath=".upload",message="takes the checkout as it is; leave out ref and depth"
type Repository struct {
	// name is the repository's directory.
	// +kubebuilder:validation:MaxLength=100
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9_][-A-Za-z0-9_.]*$') && self.lowerAscii() != 'agents.md'",message="must be a directory's name of letters, digits, '-', '_' and '.', other than AGENTS.md"
	// +required
	Name string `json:"name"`

	// url is where the repository is cloned from and pushed to. A path on the node must lie under
	// sandbox.hostPathRoots in Settings. It can change, for later pushes.
	// +kubebuilder:validation:MaxLength=2048
	// +optional
	URL string `json:"url,omitempty"`

	// ref is a branch, a tag or a commit's whole id. Unset means the default branch.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[^-+[:space:][:cntrl:]~^:?*][^[:space:][:cntrl:]~^:?*]*$')`,message="must be the name of a branch or a tag, or a commit's id"
	// +optional
	Ref string `json:"ref,omitempty"`

	// depth limits the history to so many commits. Unset means all of it.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Depth int32 `json:"depth,omitempty"`

	// secretName names a Secret in this namespace: with password and perhaps username for HTTPS, or
	// with ssh-privatekey and known_hosts for SSH. The agent never has it. It can change.
	// +optional
	SecretName ObjectName `json:"secretName,omitempty"`

	// upload says that the repository is not cloned but sent, as piloop run --repo does.
	// +optional
	Upload bool `json:"upload,omitempty"`
}

// RelativePath is a path below the work directory.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:XValidation:rule=`self.matches('^[^/[:cntrl:]][^[:cntrl:]]*$') && !self.matches('(^|/)([.][.]|[.]git)(/|$)')`,message="must be relative to the work directory, with no part that is .. or .git"
type RelativePath string

// File is a file that a workspace is given.
//
// +kubebuilder:validation:XValidation:rule=`!self.path.matches('^([.]/+)*(?i:agents[.]md)$')`,fieldPath=".path",message="is written anew for each Turn; put the text in an Agent's spec.system"
type File struct {
	// path is relative to the work directory.
	// +required
	Path RelativePath `json:"path"`

	// content is the file's text. Unset means an empty file.
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	Content string `json:"content,omitempty"`

	// executable makes the file a program. Unset means false.
	// +optional
	Executable bool `json:"executable,omitempty"`
}

// RepositoryStatus is a repository as it was checked out.
type RepositoryStatus struct {
	// name is the repository's directory.
	Name string `json:"name"`

	// commit is what was checked out. Unset for a repository without commits.
	// +optional
	Commit string `json:"commit,omitempty"`

	// missing names what the repository has and the checkout has not: submodules, Git LFS content.
	// +optional
	Missing []string `json:"missing,omitempty"`
}
